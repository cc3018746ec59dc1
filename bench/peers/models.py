"""Times real models and loading in PyTorch, and prints a line for each: name, median ms.

    python models.py WEIGHTS COPY

WEIGHTS is GPT-2's model.safetensors. It is saved again, by torch.save, as COPY.
"""

import statistics
import sys
import time

import safetensors.torch
import timm
import torch
import transformers

PROMPT, STEPS = 128, 32


def report(name, f, each=1):
    runs, deadline = [], time.perf_counter() + 1
    while len(runs) < 9 or time.perf_counter() < deadline:
        start = time.perf_counter()
        f()
        runs.append(time.perf_counter() - start)
    print(name, statistics.median(runs[2:]) * 1e3 / each, flush=True)


def summed(tensors):
    """safetensors only maps its file, so loading counts until every element has been read."""
    return [x.sum() for x in tensors.values()]


def decode():
    token = ids[:, :1]
    cache.crop(PROMPT)
    for _ in range(STEPS):
        token = gpt2(token, past_key_values=cache).logits.argmax(-1)


weights, copy = sys.argv[1:]
torch.save({name: x.clone() for name, x in safetensors.torch.load_file(weights).items()}, copy)
report("load.safetensors", lambda: summed(safetensors.torch.load_file(weights)))
report("load.pt", lambda: summed(torch.load(copy)))

with torch.inference_mode():
    gpt2, ids = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2"), torch.arange(PROMPT)[None]
    report("gpt2.prefill", lambda: gpt2(ids, logits_to_keep=1))
    cache = gpt2(ids).past_key_values
    report("gpt2.decode", decode, STEPS)
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    for batch in (1, 8):
        images = torch.randn(batch, 3, 224, 224)
        report(f"resnet.{batch}", lambda: resnet(images))
