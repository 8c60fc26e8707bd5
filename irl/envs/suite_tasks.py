"""Six small tasks of the kinds that users write: raw units, thresholds, products and bonuses."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Outcome = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class _SmallTask(gym.Env):
    """A subclass names its observations, and has `_start` and `_advance`."""

    observed: tuple[str, ...]  # the attributes that make the observation
    controls: int  # continuous actions, each from −1 to 1

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (len(self.observed),), np.float32)
        self.action_space = spaces.Box(-1, 1, (self.controls,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._start(self.np_random)
        return self._observation(), {}

    def step(self, action: Any) -> Outcome:
        reward, terminated = self._advance(self.np_random, *np.ravel(action).tolist())
        return self._observation(), reward, terminated, False, {}

    def _observation(self) -> np.ndarray:
        return np.array([getattr(self, name) for name in self.observed], np.float32)

    _start: Any
    _advance: Any


class TankEnv(_SmallTask):
    """A pump holds a leaking tank's level at a set point, in cm. Within 5 cm there is a bonus."""

    observed, controls = ("level", "inflow", "set_point", "leak"), 1

    def _start(self, rng: np.random.Generator) -> None:
        self.level, self.set_point = rng.uniform(20, 180), rng.uniform(50, 150)
        self.inflow, self.leak = 0.0, rng.uniform(0.1, 0.3)

    def _advance(self, rng: np.random.Generator, pump: float) -> tuple[float, bool]:
        self.inflow += 0.5 * (4 * (pump + 1) - self.inflow)
        self.level = min(max(self.level + self.inflow - self.leak * self.level**0.5 * 1.5, 0), 250)
        if rng.random() < 0.02:
            self.set_point = rng.uniform(50, 150)
        error = abs(self.level - self.set_point)
        return -error / 50 + 0.5 * (error < 5) - 0.05 * pump**2, False


class ParkingEnv(_SmallTask):
    """A car must get round a pillar to its bay, in m. Both end the episode, for +10 and −10."""

    observed, controls = ("x", "y", "vx", "vy"), 2

    def _start(self, rng: np.random.Generator) -> None:
        self.x, self.y, self.vx, self.vy = rng.uniform(-6, -3), rng.uniform(-4, 4), 0.0, 0.0

    def _advance(self, rng: np.random.Generator, ax: float, ay: float) -> tuple[float, bool]:
        self.vx, self.vy = 0.7 * self.vx + ax, 0.7 * self.vy + ay
        self.x = min(max(self.x + 0.4 * self.vx, -6), 6)
        self.y = min(max(self.y + 0.4 * self.vy, -4), 4)
        parked = math.hypot(self.x - 4.5, self.y) < 2
        crashed = math.hypot(self.x, self.y) < 1.2
        return 10.0 * parked - 10.0 * crashed - 0.05 - 0.02 * (ax**2 + ay**2), parked or crashed


class InventoryEnv(_SmallTask):
    """A shop orders 0 to 4 crates of 10 a day, and earns price × sales.

    It pays for each item, for each delivery, and for what it stores.
    """

    observed, controls = ("stock", "arriving", "forecast", "price", "sold"), 1

    def __init__(self) -> None:
        super().__init__()
        self.action_space = spaces.Discrete(5)

    def _start(self, rng: np.random.Generator) -> None:
        self.stock, self.arriving, self.sold = rng.uniform(0, 40), 0.0, 0.0
        self.forecast, self.price = rng.uniform(3, 25), rng.uniform(3, 9)

    def _advance(self, rng: np.random.Generator, crates: int) -> tuple[float, bool]:
        self.forecast = min(max(self.forecast + rng.normal(0, 1.5), 2), 28)
        self.price = min(max(self.price + rng.normal(0, 0.3), 2), 10)
        available = min(self.stock + self.arriving, 150)
        self.sold = min(available, rng.poisson(self.forecast))
        self.stock, self.arriving = available - self.sold, 10.0 * crates
        return self.price * self.sold - 25 * crates - 12 * (crates > 0) - 0.4 * self.stock, False


class BatteryEnv(_SmallTask):
    """A battery of 100 kWh trades power at a price in €/MWh that follows the hour.

    It wears with the square of its power, and pays a fine while it holds under 20 kWh.
    """

    observed, controls = ("charge", "power", "price", "hour_sin", "hour_cos"), 1

    def _start(self, rng: np.random.Generator) -> None:
        self.charge, self.power, self._noise = rng.uniform(10, 90), 0.0, 0.0
        self._hour = int(rng.integers(24))
        self._tick(rng)

    def _tick(self, rng: np.random.Generator) -> None:
        self._hour, self._noise = self._hour + 1, 0.8 * self._noise + rng.normal(0, 8)
        angle = self._hour * math.pi / 12
        self.hour_sin, self.hour_cos = math.sin(angle), math.cos(angle)
        self.price = 100 + 50 * self.hour_sin + 25 * math.sin(2 * angle) + self._noise

    def _advance(self, rng: np.random.Generator, rate: float) -> tuple[float, bool]:
        self.power = min(max(25 * rate, -self.charge), 100 - self.charge)
        self.charge += self.power
        cost = self.price * self.power / 1000 + 4e-4 * self.power**2 + 0.5 * (self.charge < 20)
        self._tick(rng)
        return -cost, False


class CruiseEnv(_SmallTask):
    """A car follows another, in km/h and m. Speed earns up to the limit, and is fined above it.

    A gap under 15 m is fined too, and a collision ends the episode for −20.
    """

    observed, controls = ("speed", "gap", "lead_speed", "limit"), 1

    def _start(self, rng: np.random.Generator) -> None:
        self.speed, self.gap = rng.uniform(20, 70), rng.uniform(30, 100)
        self.lead_speed, self.limit = rng.uniform(50, 110), float(rng.choice([60, 80, 100]))

    def _advance(self, rng: np.random.Generator, pedal: float) -> tuple[float, bool]:
        self.speed = min(max(self.speed + 5 * pedal - 0.01 * self.speed, 0), 160)
        self.lead_speed += 0.02 * (80 - self.lead_speed) + rng.normal(0, 3)
        self.gap = min(self.gap + (self.lead_speed - self.speed) / 7.2, 150)
        progress = min(self.speed, self.limit) / 100 - 0.03 * max(self.speed - self.limit, 0)
        collided = self.gap <= 0
        return progress - 0.5 * (self.gap < 15) - 0.1 * pedal**2 - 20 * collided, collided


class CourierEnv(_SmallTask):
    """A drone flies to an address, in m, and pays for the distance left and for its thrust.

    Arriving slowly delivers the parcel for +10. Leaving the district ends the episode for −20.
    """

    observed, controls = ("x", "y", "vx", "vy", "address_x", "address_y"), 2

    def _start(self, rng: np.random.Generator) -> None:
        self.x, self.y, self.address_x, self.address_y = rng.uniform(-300, 300, 4).tolist()
        self.vx = self.vy = 0.0

    def _advance(self, rng: np.random.Generator, ax: float, ay: float) -> tuple[float, bool]:
        self.vx, self.vy = 0.85 * self.vx + 5 * ax, 0.85 * self.vy + 5 * ay
        self.x, self.y = self.x + self.vx, self.y + self.vy
        distance = math.hypot(self.x - self.address_x, self.y - self.address_y)
        delivered = distance < 30 and math.hypot(self.vx, self.vy) < 12
        lost = max(abs(self.x), abs(self.y)) > 500
        cost = distance / 2000 + 0.02 * (ax**2 + ay**2)
        return 10.0 * delivered - 20.0 * lost - cost, delivered or lost


for _task, _limit in (
    (TankEnv, 200),
    (ParkingEnv, 100),
    (InventoryEnv, 100),
    (BatteryEnv, 168),
    (CruiseEnv, 200),
    (CourierEnv, 150),
):
    gym.register(
        f"onlooker/{_task.__name__.removesuffix('Env')}-v0",
        f"{__name__}:{_task.__name__}",
        max_episode_steps=_limit,
    )
