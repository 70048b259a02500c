"""A real Trainer on a BERT of a few thousand weights, which notes what each step was taken with."""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback

from besom.integrations.transformers import route, train
from integrations.attempts import note_update, two_ranks

DEFAULTS = {"num_train_epochs": 2, "per_device_train_batch_size": 8, "use_cpu": True, "disable_tqdm": True}
DEFAULTS |= {"report_to": "none", "output_dir": "unused"}  # transformers 4 would start every installed tracker


def config():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return BertConfig(vocab_size=100, max_position_embeddings=4, **sizes)


def examples(count):
    """The first token is the example's number."""
    return [{"input_ids": [number, 80 + number % 2], "labels": number % 2} for number in range(count)]


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(examples(64))


class Probe(TrainerCallback):
    def __init__(self, model):
        self.seen, self.has_ended = [], False
        model.register_forward_pre_hook(self.see, with_kwargs=True)

    def see(self, model, _, inputs):
        if model.training:
            self.seen += inputs["input_ids"][:, 0].tolist()

    def on_pre_optimizer_step(self, args, state, control, model, optimizer, **_):
        seen, self.seen = self.seen, []
        note_update(
            step=state.global_step,
            seen=seen,
            dropouts=sorted({module.p for module in model.modules() if isinstance(module, torch.nn.Dropout)}),
            weights=sum(weight.detach().double().abs().sum().item() for weight in model.parameters()),
            moments=max((int(moments["step"]) for moments in optimizer.state.values()), default=0),
            **{key: [group[key] for group in optimizer.param_groups] for key in ("lr", "weight_decay", "betas")},
        )

    def on_train_end(self, *_, **__):
        self.has_ended = True


def build(params, **keys):
    count, pretrained = params.pop("examples", 64), params.pop("pretrained", None)
    args, routed = route(params, config(), **DEFAULTS)
    if pretrained:
        model = BertForSequenceClassification.from_pretrained(pretrained, config=routed)
    else:
        model = BertForSequenceClassification(routed)
    keys = {"train_dataset": examples(count), "eval_dataset": examples(8)} | keys
    return Trainer(model, args, callbacks=[Probe(model)], **keys)


def tune(params):
    train(build(params), evals_per_epoch=4)


def tune_on_two_ranks(params):
    with two_ranks():
        tune(params)
