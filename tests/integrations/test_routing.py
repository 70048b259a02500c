from functools import partial

import pytest

import besom
from integrations.attempts import attempt

pytestmark = pytest.mark.frameworks


@pytest.fixture
def route():
    from besom.integrations.transformers import route

    return partial(route, report_to="none", output_dir="unused")


@pytest.fixture
def bert():
    from integrations import tiny_trainer

    return tiny_trainer.config()


def test_each_parameter_goes_where_its_name_is(route, bert):
    params = {"learning_rate": 3e-5, "hidden_dropout_prob": 0.25, "num_labels": 5}
    args, config = route(params, bert, learning_rate=1.0, num_train_epochs=7)
    assert (args.learning_rate, args.num_train_epochs) == (3e-5, 7)
    assert (config.hidden_dropout_prob, len(config.id2label)) == (0.25, 5)
    assert bert.hidden_dropout_prob == 0.1


def test_a_name_that_both_have_is_set_on_both(route, bert):
    bert.label_names = None
    args, config = route({"label_names": ["tags"]}, bert)
    assert args.label_names == config.label_names == ["tags"]


def test_groups_lead_into_dictionaries_and_sub_configs(route):
    from transformers import CLIPConfig

    params = {"text_config": {"attention_dropout": 0.3}, "lr_scheduler_kwargs": {"num_cycles": 2}}
    args, config = route(params, CLIPConfig(), lr_scheduler_kwargs={"min_lr": 1e-6})
    assert args.lr_scheduler_kwargs == {"min_lr": 1e-6, "num_cycles": 2}
    assert (config.text_config.attention_dropout, config.vision_config.attention_dropout) == (0.3, 0.0)


def test_a_subclass_brings_its_own_fields(route):
    from transformers import Seq2SeqTrainingArguments

    args, config = route({"generation_num_beams": 3}, None, Seq2SeqTrainingArguments)
    assert (type(args), args.generation_num_beams, config) == (Seq2SeqTrainingArguments, 3, None)


@pytest.mark.parametrize(("ratio", "steps"), [(0.06, 60), (0, 0)])
def test_the_warm_up_ratio_applies(route, ratio, steps):
    args, _ = route({"warmup_ratio": ratio}, warmup_steps=500)
    assert args.get_warmup_steps(1000) == steps
    args, _ = route({"warmup_steps": steps}, warmup_ratio=0.5)
    assert args.get_warmup_steps(1000) == steps


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"learning_rat": 1}, "neither TrainingArguments nor BertConfig; did you mean 'learning_rate'"),
        ({"batch_size": 1}, "did you mean 'per_device_train_batch_size'"),
        ({"dropout": 0.1}, "attention_probs_dropout_prob, classifier_dropout, hidden_dropout_prob"),
        ({"to_dict": 1}, "to_dict: it is a setting of neither"),
        ({"hidden_size": {"inner": 1}}, "hidden_size.inner: it is a setting of neither"),
        ({"corpus": "a", "fold": 1}, "corpus: .*your own code.*\nfold: "),
        ({"warmup_ratio": 1.0}, "below 1"),
        ({"warmup_ratio": 0.1, "warmup_steps": 5}, "remove one"),
    ],
)
def test_what_would_have_no_effect_is_refused(route, bert, params, message):
    with pytest.raises(besom.InputError, match=message):
        route(params, bert)


def test_a_misspelt_default_is_refused(route):
    with pytest.raises(besom.InputError, match="did you mean 'weight_decay'"):
        route({}, weight_decai=0.1)


def test_a_trial_has_its_own_folder_and_seed(route, tmp_path):
    import torch

    made = []

    def build(params):
        made.append((route(params, output_dir="shared", seed=1)[0], torch.initial_seed()))

    attempt(tmp_path / "trial", build, {}, "loss")
    attempt(tmp_path / "swept", build, {"seed": 3}, "loss")
    build({})
    assert [(args.output_dir, args.seed, seeded) for args, seeded in made] == [
        (str(tmp_path / "trial/trainer"), 7, 7),
        (str(tmp_path / "swept/trainer"), 3, 3),
        ("shared", 1, 1),
    ]
