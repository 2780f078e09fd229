import os

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.head = nn.Linear(8, 3)

    def forward(self, words):
        return self.head(self.encoder(self.embed(words), src_key_padding_mask=words == 0).mean(1))


torch.backends.cudnn.benchmark = True
rows = TensorDataset(torch.randint(1, 50, (10_000, 6)), torch.randint(3, (10_000,)))
data = DataLoader(rows, batch_size=4, shuffle=True, num_workers=1, pin_memory=True)
model = nn.DataParallel(Classifier()).cuda()
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, epochs=50, steps_per_epoch=len(data))
scaler, criterion = torch.cuda.amp.GradScaler(), nn.CrossEntropyLoss()
if os.path.isfile("out/last.pt"):
    model.load_state_dict(torch.load("out/last.pt")["model"])

for epoch in range(50):
    model.train()
    for words, labels in data:
        optimizer.zero_grad(set_to_none=True)
        with torch.cuda.amp.autocast():
            loss = criterion(model(words), labels.cuda(non_blocking=True))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
    model.eval()
    with torch.no_grad():
        right = sum((model(words).argmax(1).cpu() == labels).sum().item() for words, labels in data)
    print(f"epoch {epoch}: {right / len(rows):.3f}, {torch.cuda.max_memory_allocated()} bytes")
    os.makedirs("out", exist_ok=True)
    torch.save({"model": model.state_dict(), "scaler": scaler.state_dict()}, "out/last.pt")
