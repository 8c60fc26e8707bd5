"""PPO on Reacher with `--device cuda` beside the CPU, for a small and a large network."""

import tempfile
from pathlib import Path

import torch
from tools import save_result, seconds

import onlooker

TASK, STEPS = "Reacher-v5", 8 * 16_384
NETWORKS = {
    "64, 64": {},
    "1024, 1024": {"net_arch": "1024,1024", "batch_size": 2048, "learning_rate": 3e-4},
}

for name, settings in NETWORKS.items():
    row = {"gpu": torch.cuda.get_device_name()}
    for device in ("cpu", "cuda"):
        with tempfile.TemporaryDirectory() as out:
            options = {"device": device, "threads": 2, "force": True, "settings": settings}
            onlooker.train(TASK, Path(out), steps=1, **options)  # compiles and warms up
            time = seconds(onlooker.train, TASK, Path(out), steps=STEPS, **options)
            final = onlooker.inspect(out)["final_true_return"]
        row[device] = {"steps_per_second": STEPS / time, "final_return": final}
    save_result("gpu", name, row)
