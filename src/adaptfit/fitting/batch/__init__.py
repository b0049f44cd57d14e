"""One model, fitted to every curve of a stack."""
