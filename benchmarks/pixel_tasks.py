"""Small tasks that are seen only as pictures. Fetch and Follow serve for tuning."""

import gymnasium as gym
import numpy as np

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])


class Board(gym.Env):
    """`places` has a row of cells for each colour. Each cell is 2 × 2 pixels."""

    SIDE = 6
    observation_space = gym.spaces.Box(0, 255, (2 * SIDE, 2 * SIDE, 3), np.uint8)
    action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start()
        return self.picture(), {}

    def picture(self):
        cells = np.zeros((self.SIDE, self.SIDE, 3), np.uint8)
        for colour, places in enumerate(self.places):
            cells[*np.reshape(places, (-1, 2)).T, colour] = 255
        return cells.repeat(2, 0).repeat(2, 1)

    def scattered(self, count):
        cells = self.np_random.choice(self.SIDE**2, count, replace=False)
        return np.stack(np.divmod(cells, self.SIDE), axis=1)

    def moved(self, place, move):
        return (place + MOVES[move]).clip(0, self.SIDE - 1)


class Fetch(Board):
    """Blue must reach green and keep off red, all placed at random. Both end the episode."""

    def start(self):
        self.places = self.scattered(3)

    def step(self, action):
        self.places[2] = self.moved(self.places[2], action)
        failed, arrived = (self.places[:2] == self.places[2]).all(axis=1)
        return self.picture(), 1.0 * arrived - failed - 0.02, bool(failed or arrived), False, {}


class Follow(Board):
    """Blue must stay near green, which wanders."""

    def start(self):
        self.places = [np.zeros((0, 2), int), *self.scattered(2)]

    def step(self, action):
        self.places[1] = self.moved(self.places[1], min(self.np_random.integers(10), 4))
        self.places[2] = self.moved(self.places[2], action)
        return self.picture(), -float(abs(self.places[1] - self.places[2]).sum()), False, False, {}


class Rooms(Board):
    """Blue must reach green, which may lie behind a red wall with a door. Each step costs."""

    def start(self):
        row, door = self.np_random.integers([2, 0], [4, self.SIDE - 1])
        wall = [(row, x) for x in range(self.SIDE) if x not in (door, door + 1)]
        cells = [cell for cell in self.scattered(self.SIDE**2) if tuple(cell) not in wall]
        self.places = [np.array(wall), *cells[:2]]

    def step(self, action):
        wanted = self.moved(self.places[2], action)
        if not (self.places[0] == wanted).all(axis=1).any():
            self.places[2] = wanted
        arrived = bool((self.places[1] == self.places[2]).all())
        return self.picture(), arrived - 0.02, arrived, False, {}


class Catch(Board):
    """Balls fall one after the other, and each that lands on the blue paddle earns 1."""

    action_space = gym.spaces.Discrete(3)

    def start(self):
        self.places = [np.zeros((0, 2), int), self.new_ball(), np.array([self.SIDE - 1, 2])]

    def new_ball(self):
        return np.array([0, self.np_random.integers(self.SIDE)])

    def step(self, action):
        has_landed = self.places[1][0] == self.SIDE - 1
        self.places[1] = self.new_ball() if has_landed else self.moved(self.places[1], 1)
        self.places[2] = self.moved(self.places[2], 2 + action)
        return self.picture(), float((self.places[1] == self.places[2]).all()), False, False, {}


for kind in (Fetch, Follow, Rooms, Catch):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=48)
