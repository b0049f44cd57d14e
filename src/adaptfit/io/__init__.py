"""Tables, audio and saved objects, to and from arrays."""
