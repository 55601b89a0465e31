"""Where the public sets of labelled replies come from. None of them may be bundled."""

from harness.data.corpus import Corpus, Official, Source

_GITHUB = "https://raw.githubusercontent.com"

DECODE = Corpus(
    folder="labels/decode",
    credit="Nie et al. 2021",
    files={"human-bot.jsonl": Official(dialogues=764)},
    sources=(
        Source(
            "http://parl.ai/downloads/decode/decode_v0.1.zip",
            "sha256:084aab98652a04ce4a78c1a63d91575f5ab416a0c474b962ca1f4508a56b7484",
        ),
    ),
)

ABC_EVAL = Corpus(
    folder="labels/abc_eval",
    credit="Finch et al. 2023",
    files={
        "behavior-classification-results.json": Official(
            "sha256:695950269e417cddefd88261f2cbfc35611525892dea29fa0a06b8374c314f8c"
        )
    },
    sources=(
        Source(
            f"{_GITHUB}/emorynlp/GPT-ABCEval/9be657430765aaa93d6c2bb28683cb96cf3268df"
            "/outputs/{file}"
        ),
    ),
)

CHARACTERBENCH = Corpus(
    folder="labels/characterbench",
    credit="Zhou et al. 2025",
    files={
        "attribute_consistency_bot_test.json": Official(
            "sha256:ab698376da114a86807ac65c9a0f5772302a014ea2efc9d019bb6cd71f65e41a"
        ),
        "attribute_consistency_human_test.json": Official(
            "sha256:ec9f1c4628b13060633cdb7e17f58893c5f3444fb31bd20c9dfceef15aef17a5"
        ),
        "memory_consistency_test.json": Official(
            "sha256:658ef95049730960205bdbfa376fc496eaa6e2d04f06afddd6e86f94800261b8"
        ),
    },
    sources=(
        Source(
            f"{_GITHUB}/thu-coai/CharacterBench/f4ec56a45b1b3f14b5cdcce5d53d8fdc485c5f63"
            "/eval_data/raw_data/{file}"
        ),
    ),
)
