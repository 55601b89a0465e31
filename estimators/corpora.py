"""Where Dialogue NLI comes from."""

from harness.data.corpus import Corpus, Official, Source
from harness.data.pairs import DEV, TRAIN

DNLI = Corpus(
    folder="dnli",
    credit="Welleck et al. 2019",
    files={TRAIN: Official(), DEV: Official()},
    sources=(
        Source(
            "https://drive.usercontent.google.com/download"
            "?id=1WtbXCv3vPB5ql6w0FVDmAEMmWadbrCuG&export=download&confirm=t",
            "sha256:1164b0d9a0a1a6006891a6d4435a6a813464bc9b1e2f1ec5ce28c47267ad5e42",
        ),
    ),
)
