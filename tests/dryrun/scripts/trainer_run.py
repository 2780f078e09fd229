import torch
import transformers

config = transformers.BertConfig(
    vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
)
transformers.BertForSequenceClassification(config).save_pretrained("base")
model = transformers.AutoModelForSequenceClassification.from_pretrained("base")
rows = [{"input_ids": torch.tensor([1, 2, row % 20]), "labels": row % 2} for row in range(20_000)]


def accuracy(results):
    assert next(model.parameters()).is_cuda
    print("metrics were computed")
    return {"accuracy": (results.predictions.argmax(1) == results.label_ids).mean()}


arguments = transformers.TrainingArguments(
    "out",
    bf16=True,
    gradient_checkpointing=True,
    gradient_accumulation_steps=2,
    eval_strategy="steps",
    eval_steps=500,
    disable_tqdm=True,
)
transformers.Trainer(
    model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=accuracy
).train()
