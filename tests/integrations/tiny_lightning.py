"""A real Lightning training of a linear model, which notes what each step was taken with."""

import lightning
import torch
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

import besom
from besom.integrations.lightning import BesomCallback, resume_path
from integrations.attempts import note_update, two_ranks

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


class Line(lightning.LightningModule):
    def __init__(self, lr=0.01, weight_decay=0.0, scheduler=None):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(1, 1)

    def loss(self, numbers):
        inputs = numbers[:, None] / 16
        return (self.layer(inputs) - 3 * inputs).square().mean()

    def training_step(self, batch):
        self.seen = batch.tolist()
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch), sync_dist=True)

    def on_train_epoch_end(self):
        self.log("flat", 1.0, sync_dist=True)

    def on_before_optimizer_step(self, optimizer):
        group = optimizer.param_groups[0]
        facts = {"lr": group["lr"], "weight_decay": group["weight_decay"], "weight": self.layer.weight.item()}
        note_update(step=self.global_step, epoch=self.current_epoch, seen=self.seen, **facts)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.lr, weight_decay=self.hparams.weight_decay)
        match self.hparams.scheduler:
            case "halving":
                config = {"scheduler": lr_scheduler.StepLR(optimizer, 1, 0.5)}
            case "chained":
                parts = [lr_scheduler.ConstantLR(optimizer, 0.1, 3), lr_scheduler.ExponentialLR(optimizer, 0.9)]
                config = {"scheduler": lr_scheduler.ChainedScheduler(parts)}
            case "one-cycle":
                steps = self.trainer.estimated_stepping_batches
                config = {"scheduler": lr_scheduler.OneCycleLR(optimizer, self.hparams.lr, steps), "interval": "step"}
            case "plateau":
                scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
                config = {"scheduler": scheduler, "monitor": "flat"}
            case _:
                return optimizer
        return {"optimizer": optimizer, "lr_scheduler": config}


def fit(params, resume=True, callbacks=(), **keys):
    lightning.seed_everything(besom.trial().seed)
    numbers = torch.arange(16.0)
    batches = DataLoader(numbers, params.pop("batch_size", 4), shuffle=params.pop("shuffle", False))
    keys = {"max_epochs": 4, "default_root_dir": besom.trial().dir} | params.pop("trainer", {}) | keys
    trainer = lightning.Trainer(callbacks=[BesomCallback(), *callbacks], **QUIET, **keys)
    trainer.fit(Line(**params), batches, DataLoader(numbers, 16), ckpt_path=resume_path() if resume else None)
    return trainer


def tune(params, **keys):
    fit(params, **keys)


def tune_on_two_ranks(params):
    with two_ranks():
        tune(params, strategy="ddp", devices=2, plugins=[TorchElasticEnvironment()])
