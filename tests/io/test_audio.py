import numpy as np
import pytest
import soundfile

from adaptfit.io.recordings import open_recording, open_signals

SOUND = np.random.default_rng(0).uniform(-0.5, 0.5, (70_000, 2))


def recording(path, subtype="PCM_16", sound=SOUND, **options):
    soundfile.write(path, sound, 16_000, subtype, **options)
    return open_recording(path)


@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [(".wav", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")]
    + [(".flac", "PCM_24"), (".aiff", "PCM_16")],
)
def test_a_copy_keeps_the_format_and_every_untouched_bit(tmp_path, suffix, subtype):
    audio = recording(tmp_path / f"in{suffix}", subtype)
    right = audio.source([audio.find("right")])
    with audio.rewrite(tmp_path / f"out{suffix}", [0]) as sink:
        sink.write(right.read(0, 100))
        sink.write(right.read(100, audio.samples))
    info = soundfile.info(tmp_path / f"out{suffix}")
    assert (info.subtype, info.samplerate, audio.notes) == (subtype, 16_000, [])
    np.testing.assert_array_equal(
        soundfile.read(info.name)[0], soundfile.read(audio.path)[0][:, [1, 1]]
    )


@pytest.mark.parametrize(
    ("suffix", "subtype"), [(".ogg", None), (".mp3", None), (".wav", "GSM610")]
)
def test_a_compressed_file_reads_the_same_in_any_order(tmp_path, suffix, subtype):
    audio = recording(tmp_path / f"in{suffix}", subtype, SOUND[:, 0])
    whole = soundfile.read(audio.path, dtype="float32", always_2d=True)[0]
    for start in [*np.random.default_rng(0).integers(0, 69_000, 30), 0, 1000, 1500, 5000]:
        np.testing.assert_allclose(audio.read(start, start + 900), whole[start:][:900], atol=1e-6)


def test_samples_are_rounded_to_the_nearest_step(tmp_path):
    with recording(tmp_path / "in.wav").rewrite(tmp_path / "out.wav", [0, 1]) as sink:
        sink.write(SOUND)
    assert np.abs(soundfile.read(tmp_path / "out.wav")[0] - SOUND).max() < 0.51 / 32768


@pytest.mark.parametrize(("suffix", "gain"), [(".wav", 4), (".flac", 2)])
def test_a_loud_result_is_never_clipped(tmp_path, suffix, gain):
    audio = recording(tmp_path / f"in{suffix}")
    with audio.rewrite(tmp_path / f"out{suffix}", [0, 1]) as sink:
        sink.write(4 * SOUND)
    np.testing.assert_allclose(
        soundfile.read(tmp_path / f"out{suffix}")[0], gain * SOUND, atol=1e-4
    )
    assert "6 dB over full scale" in audio.notes[0]


@pytest.mark.parametrize(
    "suffix", [".wav", ".aiff", ".flac", ".w64", ".rf64", ".au", ".caf", ".ogg", ".mp3"]
)
def test_a_truncated_file_is_refused(tmp_path, suffix):
    path = recording(tmp_path / f"in{suffix}", None).path
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 3])

    def read_all():
        audio = open_recording(path)
        audio.read(0, audio.samples)

    with pytest.raises(ValueError, match="truncated"):
        read_all()


@pytest.mark.parametrize("suffix", [".ogg", ".opus"])
def test_an_ogg_cut_inside_its_last_page_is_refused(tmp_path, suffix):
    path = tmp_path / f"in{suffix}"
    soundfile.write(path, SOUND, 16_000, "OPUS" if suffix == ".opus" else None, format="OGG")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="truncated"):
        open_recording(path)


def test_samples_past_a_stale_header_are_not_dropped_but_a_tag_is(tmp_path):
    path = recording(tmp_path / "in.wav").path
    whole = path.read_bytes()
    path.write_bytes(whole + b"ID3\3" + b"\1" * 9000)
    assert open_recording(path).samples == len(SOUND)
    riff, data = ((4000 + n).to_bytes(4, "little") for n in (36, 0))
    path.write_bytes(whole[:4] + riff + whole[8:40] + data + whole[44:])
    with pytest.raises(ValueError, match="more samples than its header"):
        open_recording(path)


def test_a_complex_result_is_refused(tmp_path):
    writing = recording(tmp_path / "in.wav").write_like(tmp_path / "out.wav", ["predicted"])
    with pytest.raises(ValueError, match="complex"), writing as sink:
        sink.write(SOUND[:, :1] * 1j)


def test_truncation_shows_behind_long_metadata(tmp_path):
    path = recording(tmp_path / "in.wav").path
    whole = path.read_bytes()
    extra = b"JUNK\4\0\0\0junk" * 200
    size = (len(whole) + len(extra) - 8).to_bytes(4, "little")
    path.write_bytes(b"RIFF" + size + whole[8:36] + extra + whole[36:-1000])
    with pytest.raises(ValueError, match="truncated"):
        open_recording(path)


def test_a_wav_written_to_a_pipe_has_no_length_and_is_whole(tmp_path):
    path = recording(tmp_path / "in.wav").path
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:])
    assert open_recording(path).samples == len(SOUND)


def test_a_nan_is_refused_by_its_index(tmp_path):
    sound = SOUND.copy()
    sound[69_000, 1] = np.nan
    audio = recording(tmp_path / "in.wav", "FLOAT", sound)
    with pytest.raises(ValueError, match=r"\[69000, 1\] is nan"):
        audio.read(68_000, 70_000)


def test_an_interruption_leaves_no_file(tmp_path):
    audio = recording(tmp_path / "in.wav")
    with pytest.raises(KeyboardInterrupt), audio.rewrite(tmp_path / "out.wav", [0]):
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["in.wav"]


def test_signals_come_from_channels_or_other_files(tmp_path):
    mic, far = recording(tmp_path / "mic.wav"), recording(tmp_path / "far.wav")
    chosen = open_signals(mic, ["2", str(far.path), f"{far.path}:left"])
    assert [(file.path, indices) for file, indices in chosen] == [
        (mic.path, [1]),
        (far.path, [0, 1, 0]),
    ]
    with pytest.raises(ValueError, match=r"lost\.wav does not exist"):
        open_signals(mic, ["lost.wav"])
