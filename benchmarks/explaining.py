"""What `explain` ranks first in the Pendulum rewards of `airl`.

onlooker study benchmarks/studies/demonstrations.toml --out runs/demonstrations
python benchmarks/explaining.py
"""

from tools import RUNS, save_result

import onlooker

if __name__ == "__main__":
    for cell in sorted((RUNS / "demonstrations" / "work" / "Pendulum-v1").glob("seed-*")):
        for reward in cell.glob("recover-airl-*/"):
            made_by = onlooker.inspect(reward)["settings"]
            demos, count = made_by["demos"], made_by["reading_settings"]["n_demos"]
            inputs = onlooker.explain(reward, demos)["inputs"]
            importances = {each["name"]: each["importance"] for each in inputs}
            save_result("explaining", f"{cell.name}, {count} demos", importances)
