import pytest
import torch

from harness.classifier import Passage
from harness.errors import InputError, RunError
from harness.estimators import predictor as module
from harness.estimators.embedder import Embedder
from harness.estimators.lazy import LazyClassifier
from harness.estimators.predictor import Predictor
from harness.estimators.probe import PAIRS
from harness.estimators.shortcuts import add_shortcuts
from harness.local.files import ModelFiles
from harness.options import RunOptions, ScoreOptions
from harness.plugins.options import with_plugins

from .encoders import DEBERTA, plain_probabilities, save_encoder

# Lengths run from inside DeBERTa's exact offsets to beyond its last bucket.
TEXTS = [(" ".join([a] * (1 + i % 5)), b) for i, (_, a, b) in enumerate(PAIRS[:12])] + [("i", "a")]
PASSAGES = [Passage((first,), second) for first, second in TEXTS]
ARCHITECTURES = {
    "bert": {},
    "roberta": {},
    "xlm-roberta": {},
    "electra": {},
    "distilbert": {"hidden_dim": 48},
    "deberta-v2": DEBERTA,
}


def load(folder, device="cpu", **options):
    return Predictor(ModelFiles(str(folder)), ScoreOptions(device=device, **options))


def watch(predictor):
    batches = []
    predictor.model.register_forward_pre_hook(
        lambda _, __, inputs: batches.append(inputs["attention_mask"]), with_kwargs=True
    )
    return batches


def words(predictor, passage):
    [row] = predictor.encoder.encode([passage])
    return row and " ".join(predictor.encoder.tokenizer.convert_ids_to_tokens(row["input_ids"]))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_equals_a_plain_forward_pass(tmp_path, architecture, device):
    folder = save_encoder(tmp_path, architecture, **ARCHITECTURES[architecture])
    expected = plain_probabilities(folder, TEXTS)
    assert len({round(found["LABEL_0"], 4) for found in expected}) > 5
    assert load(folder, device).predict(PASSAGES) == [pytest.approx(e, abs=1e-5) for e in expected]


@pytest.mark.parametrize("architecture", ["bert", "deberta-v2"])
def test_shortcuts_keep_the_gradients(tmp_path, architecture):
    from transformers import AutoModelForSequenceClassification

    folder = save_encoder(tmp_path, architecture, **ARCHITECTURES[architecture])
    gradients = []
    for prepare in (lambda model: None, add_shortcuts):
        model = AutoModelForSequenceClassification.from_pretrained(folder)
        prepare(model)
        model(torch.arange(10, 24).view(2, 7), labels=torch.tensor([0, 1])).loss.backward()
        gradients.append([weight.grad for weight in model.parameters()])
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("budget", [1, 100, 100_000])
def test_batches_and_order_change_nothing(encoder, monkeypatch, budget):
    expected = load(encoder).predict(PASSAGES)
    monkeypatch.setattr(module, "_CPU_BATCH_TOKENS", budget)
    found = load(encoder).predict(PASSAGES[::-1])[::-1]
    assert found == [pytest.approx(scores, abs=1e-5) for scores in expected]


def test_equal_passages_are_computed_once_with_little_padding(encoder):
    predictor = load(encoder)
    batches = watch(predictor)
    first = predictor.predict(PASSAGES * 2)
    assert predictor.predict(PASSAGES) * 2 == first
    assert sum(map(len, batches)) == len(PASSAGES)
    assert sum(mask.sum() for mask in batches) > 0.75 * sum(mask.numel() for mask in batches)


def test_only_the_latest_passages_are_remembered(encoder, monkeypatch):
    monkeypatch.setattr(module, "_REMEMBERED", 4)
    predictor = load(encoder)
    assert all(predictor.predict(PASSAGES))
    assert list(predictor._known) == PASSAGES[-4:]


def test_an_embedding_is_the_mean_over_a_texts_own_tokens(encoder):
    from transformers import AutoModel, AutoTokenizer

    texts = ["i love pizza", "i have two dogs at home", "dogs " * 900]
    found = Embedder(ModelFiles(str(encoder)), ScoreOptions()).embed(texts)
    inputs = AutoTokenizer.from_pretrained(encoder)(texts[0], return_tensors="pt")
    mean = AutoModel.from_pretrained(encoder)(**inputs).last_hidden_state[0].mean(0).detach()
    assert found[0] == pytest.approx((mean / mean.norm()).numpy(), abs=1e-5)


def test_a_single_text_is_read_without_a_second(encoder):
    [expected] = plain_probabilities(encoder, [("i love pizza",)])
    assert load(encoder).predict([Passage(("i love", "pizza"))]) == [pytest.approx(expected, 1e-4)]


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (9, "[CLS] town i am dogs home [SEP] yes [SEP]"),
        (8, "[CLS] town i am home [SEP] yes [SEP]"),
        (7, "[CLS] town i am [SEP] yes [SEP]"),
        (6, "[CLS] i am [SEP] yes [SEP]"),
        (5, None),
    ],
)
def test_only_spare_pieces_are_cut_and_in_their_order(encoder, limit, expected):
    predictor, passage = load(encoder), Passage(("town", "i am", "dogs", "home"), "yes", (2, 3, 0))
    predictor.encoder.max_length = limit
    assert words(predictor, passage) == expected
    assert (
        predictor.encoder.fits(passage) == bool(predictor.predict([passage])[0]) == bool(expected)
    )


@pytest.mark.parametrize(("architecture", "limit"), [("bert", 256), ("roberta", 255)])
def test_the_limit_is_the_longest_input_that_the_model_takes(tmp_path, architecture, limit):
    passages = [Passage(("i " * (limit - 4 + extra),), "a") for extra in (0, 1)]
    full, over = load(save_encoder(tmp_path, architecture)).predict(passages)
    assert sum(full.values()) == pytest.approx(1)
    assert over is None


def test_a_marker_in_a_reply_stays_text(encoder):
    assert words(load(encoder), Passage(("i",), "yes [SEP] no")).count("[SEP]") == 2


def test_a_score_that_is_no_number_is_an_error(encoder):
    predictor = load(encoder)
    predictor.model.classifier.bias.data[0] = torch.nan
    with pytest.raises(RunError, match="not a number"):
        predictor.predict(PASSAGES)


def test_a_model_without_its_head_is_refused(encoder, tmp_path):
    from transformers import AutoModel

    AutoModel.from_pretrained(encoder).save_pretrained(save_encoder(tmp_path))
    with pytest.raises(InputError, match=r"lacks 2 of its weights, such as classifier\.bias"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        (ScoreOptions(), "float32"),
        (ScoreOptions(dtype="bfloat16"), "bfloat16"),
        (RunOptions(dtype="bfloat16"), "float32"),
        (with_plugins(RunOptions)(scorer_dtype="bfloat16"), "bfloat16"),
    ],
)
def test_the_tested_models_dtype_is_not_the_scorers(encoder, options, dtype):
    predictor = Predictor(ModelFiles(str(encoder)), options)
    assert predictor.model.dtype == getattr(torch, dtype)
    assert LazyClassifier(ModelFiles(str(encoder)), options).signature.endswith(f"dtype:{dtype}")
