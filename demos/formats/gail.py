"""The HDF5 files of GAIL code: episodes padded to one length, and their true lengths."""

from ..log import Log
from .source import Source

_FIELDS = {"obs_B_T_Do": "observations", "a_B_T_Da": "actions", "r_B_T": "rewards"}


def recognizes(source: Source) -> bool:
    return {"obs_B_T_Do", "len_B"} <= source.names


def read(source: Source) -> Log:
    arrays = source.arrays(*_FIELDS, "len_B")
    lengths = arrays.pop("len_B").ravel().astype(int)
    count, longest = arrays.get("a_B_T_Da", arrays["obs_B_T_Do"]).shape[:2]
    if len(lengths) != count or ((lengths < 0) | (lengths > longest)).any():
        raise ValueError(f"len_B does not fit {count} episodes of up to {longest} steps")
    return Log.of_episodes(
        {
            f"Episode {i}": {_FIELDS[name]: array[i, :steps] for name, array in arrays.items()}
            for i, steps in enumerate(lengths)
        },
        only_steps=True,
    )
