import sys

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch, index):
        assert batch[0].is_cuda
        return self.layer(batch[0]).square().mean()

    def validation_step(self, batch, index):
        self.log("error", self.layer(batch[0]).square().mean())

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


class Best(lightning.Callback):
    def on_train_epoch_end(self, trainer, module):
        error = trainer.callback_metrics["error"]
        np.less(error if "faulty" in sys.argv else error.item(), 1.0)


data = DataLoader(TensorDataset(torch.rand(100_000, 3)), batch_size=2, pin_memory=True)
lightning.Trainer(
    accelerator="gpu",
    devices=1,
    precision="16-mixed",
    max_epochs=100,
    accumulate_grad_batches=2,
    gradient_clip_val=1.0,
    val_check_interval=5000,
    callbacks=[Best(), lightning.pytorch.callbacks.EarlyStopping("error")],
    enable_progress_bar=False,
).fit(Model(), data, data)
