"""dca's hand-written soldier."""

import numpy as np

from MISSION.compiled.mission import NEAREST
from MISSION.dca.rules import ENEMY_WIDTH, HALF_CONE, OWN_WIDTH, RANGE, SPEED, TURN, Action
from UTIL.spaces import Array
from UTIL.view import View

STEP = SPEED / RANGE  # soldiers see distances in units of RANGE


def assault(view: View) -> Array:
    """Close in on the nearest enemy, lead the shot, and give ground while reloading."""
    reach, reload, *_ = own = np.moveaxis(view.obs[..., :OWN_WIDTH], -1, 0)
    slots = view.obs[..., OWN_WIDTH : OWN_WIDTH + NEAREST * ENEMY_WIDTH]
    slots = slots.reshape(*slots.shape[:2], NEAREST, ENEMY_WIDTH)
    seen, ahead, left, distance, _, closing, enemy_reach, _ = np.moveaxis(slots, -1, 0)

    distance_soon = distance - closing * STEP
    would_hit = (ahead >= np.cos(HALF_CONE)) & (distance_soon < reach[..., None])
    exposed = distance_soon < enemy_reach + STEP
    to_nearest, to_centre = np.arctan2(left[..., 0], ahead[..., 0]), np.arctan2(own[8], own[7])
    angle = np.where(seen[..., 0] > 0, to_nearest, to_centre)
    by_priority = {
        Action.FIRE: (reload == 0) & would_hit.any(-1),
        Action.TURN_LEFT: angle > 0.6 * TURN,
        Action.TURN_RIGHT: angle < -0.6 * TURN,
        Action.BACK: (reload > 0) & exposed[..., 0] & (seen[..., 0] > 0),
    }
    actions = np.select(list(by_priority.values()), list(by_priority), Action.FORWARD)
    return actions[..., None].astype(np.int32)
