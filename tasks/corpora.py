"""Where the public data sets come from, and what is known of their official files."""

from harness.data.corpus import Corpus, Official, Source

_GITHUB = "https://raw.githubusercontent.com"
_MIDI_TUNING = f"{_GITHUB}/ALLezSung/Midi-Tuning/cee53ce5642e0e5b8cd3f2ece9135a0eef6c3223"
_DIFFTOD = f"{_GITHUB}/ninglab/DiffTOD/fd46b2887a9c0d9e0e413623e79c72ee32b9b7c1"


def _drive(file_id: str) -> str:
    return f"https://drive.usercontent.google.com/download?id={file_id}&export=download&confirm=t"


LIGHT = Corpus(
    folder="light",
    credit="Urbanek et al. 2019, in the format of Wang et al. 2024",
    files={
        "light_train.jsonl": Official(dialogues=8307),
        "light_valid.jsonl": Official(dialogues=500),
        "light_test.jsonl": Official(dialogues=1000),
        "light_test_unseen.jsonl": Official(dialogues=721),
    },
    # The copy comes first because it alone has a known checksum.
    sources=(
        Source(_MIDI_TUNING + "/data/light.zip", "git:9691560fbc8106ac1b1695546f9ad1b56de0299c"),
        Source(_drive("1BcGAgZwAam2zFWWvQ8CDfBGxj3RBU0Hr")),
    ),
)

TOPDIAL = Corpus(
    folder="topdial",
    credit="Wang et al. 2023",
    files={
        "dialogue_train.jsonl": Official("git:b3d9d30d6b4e73379fb7368ed93413fa1e8aa4d1"),
        "dialogue_dev.jsonl": Official("git:e7a4c17c15eb8dfa81e027ebe6a4d8d3715a304f"),
        "dialogue_test_seen.jsonl": Official("git:92bcbe0b6e792a01742a871d4ef1f6de491b8453"),
        "dialogue_test_unseen.jsonl": Official("git:89487d790d9d51c8a8187673d48ff9e8e124a7b5"),
    },
    sources=(
        Source(_DIFFTOD + "/data/TopDial/{file}"),
        Source(_drive("1AWyjmUxYlppNCKkdK46riMF_2y0XeSI8")),
    ),
)

CONVAI2 = Corpus(
    folder="convai2",
    credit="Zhang et al. 2018 and Dinan et al. 2019; CC BY 4.0",
    files={
        "train_self_original.txt": Official(turns=131_438),
        "train_self_revised.txt": Official(turns=131_438),
        "valid_self_original.txt": Official(
            "sha256:95f0e8575fd9fef0ba861924c5c124b3625173b53e94d4dda71386e798e9da88"
        ),
        "valid_self_revised.txt": Official(turns=7801),
    },
    sources=(
        Source(
            "http://parl.ai/downloads/convai2/convai2_fix_723.tgz",
            "sha256:d0ae89defe2fd0b0a4221eaa642a457d7d40cef475f54798119c7f3b8dd9361d",
        ),
    ),
)
