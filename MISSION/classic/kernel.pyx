# cython: cpow=True
"""The equations of Gymnasium's classic control tasks, in double precision as there."""

from libc.math cimport M_PI, cos, fabs, floor, sin
from libc.stdint cimport int32_t

from MISSION.compiled.kernel cimport Env, Kernel, choice, clip, control, uniform


cdef inline double wrapped(double angle) noexcept nogil:
    return angle - 2 * M_PI * floor((angle + M_PI) / (2 * M_PI))


cdef struct Cart:
    double x, speed, angle, spin


cdef Cart CART
cdef double GRAVITY = 9.8
cdef double POLE_MASS = 0.1, TOTAL_MASS = 1.1, HALF_POLE = 0.5, PUSH = 10, CART_DT = 0.02
cdef double TRACK_LIMIT = 2.4, ANGLE_LIMIT = 12 * M_PI / 180


cdef inline bint has_fallen(Cart* cart) noexcept nogil:
    return fabs(cart.x) > TRACK_LIMIT or fabs(cart.angle) > ANGLE_LIMIT


cdef class CartPole(Kernel):
    cdef Cart* carts

    def __init__(self, arrays, max_steps):
        super().__init__(arrays, max_steps)
        self.carts = <Cart*>self.table("body", 1, CART, sizeof(Cart))

    cdef void begin(self, Env* env) noexcept nogil:
        cdef int i
        for i in range(4):
            (<double*>&self.carts[env.index])[i] = uniform(env, -0.05, 0.05)

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef Cart* cart = &self.carts[env.index]
        cdef double force = PUSH * (2 * choice(env.teams, 0, 2) - 1)
        cdef double sine = sin(cart.angle), cosine = cos(cart.angle)
        cdef double pole_share = POLE_MASS / TOTAL_MASS
        cdef double drive = force / TOTAL_MASS + pole_share * HALF_POLE * cart.spin**2 * sine
        cdef double turn = (GRAVITY * sine - cosine * drive) / (
            HALF_POLE * (4.0 / 3.0 - pole_share * cosine * cosine)
        )
        cart.x += CART_DT * cart.speed
        cart.speed += CART_DT * (drive - pole_share * HALF_POLE * turn * cosine)
        cart.angle += CART_DT * cart.spin
        cart.spin += CART_DT * turn
        env.teams.reward[0] = 1
        return has_fallen(cart)

    cdef void observe(self, Env* env) noexcept nogil:
        cdef Cart* cart = &self.carts[env.index]
        cdef float* obs = env.teams.obs
        obs[0], obs[1], obs[2], obs[3] = cart.x, cart.speed, cart.angle, cart.spin

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        stats[0] = not has_fallen(&self.carts[env.index])


cdef struct Rod:
    double angle, spin  # from upright


cdef Rod ROD
cdef double ROD_GRAVITY = 10, MAX_TORQUE = 2, MAX_SPIN = 8, ROD_DT = 0.05


cdef class Pendulum(Kernel):
    cdef Rod* rods

    def __init__(self, arrays, max_steps):
        super().__init__(arrays, max_steps)
        self.rods = <Rod*>self.table("body", 1, ROD, sizeof(Rod))

    cdef void begin(self, Env* env) noexcept nogil:
        self.rods[env.index].angle = uniform(env, -M_PI, M_PI)
        self.rods[env.index].spin = uniform(env, -1, 1)

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef Rod* rod = &self.rods[env.index]
        cdef double torque = control(env.teams, 0, MAX_TORQUE)
        cdef double turn = 1.5 * ROD_GRAVITY * sin(rod.angle) + 3 * torque
        env.teams.reward[0] = -(wrapped(rod.angle)**2 + 0.1 * rod.spin**2 + 0.001 * torque**2)
        rod.spin = clip(rod.spin + ROD_DT * turn, -MAX_SPIN, MAX_SPIN)
        rod.angle += ROD_DT * rod.spin
        return False

    cdef void observe(self, Env* env) noexcept nogil:
        cdef Rod* rod = &self.rods[env.index]
        cdef float* obs = env.teams.obs
        obs[0], obs[1], obs[2] = cos(rod.angle), sin(rod.angle), rod.spin

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        stats[0] = fabs(wrapped(self.rods[env.index].angle)) < ANGLE_LIMIT


cdef struct Arm:
    double shoulder, elbow, shoulder_spin, elbow_spin  # the shoulder's angle is from hanging


cdef Arm ARM
cdef double ARM_DT = 0.2, MAX_SHOULDER_SPIN = 4 * M_PI, MAX_ELBOW_SPIN = 9 * M_PI


cdef Arm arm_rates(Arm arm, double torque) noexcept nogil:
    """Sutton and Barto's dynamics, for links of unit mass, length and inertia."""
    cdef double bend = sin(arm.elbow), reach = cos(arm.elbow)
    cdef double inertia = 3.5 + reach, coupling = 1.25 + 0.5 * reach
    cdef double outer = 0.5 * GRAVITY * sin(arm.shoulder + arm.elbow)
    cdef double whole = (
        outer
        + 1.5 * GRAVITY * sin(arm.shoulder)
        - bend * arm.elbow_spin * (0.5 * arm.elbow_spin + arm.shoulder_spin)
    )
    cdef double elbow_turn = (
        torque + coupling / inertia * whole - 0.5 * arm.shoulder_spin**2 * bend - outer
    ) / (1.25 - coupling**2 / inertia)
    cdef double shoulder_turn = -(coupling * elbow_turn + whole) / inertia
    return Arm(arm.shoulder_spin, arm.elbow_spin, shoulder_turn, elbow_turn)


cdef inline Arm moved(Arm arm, Arm rates, double time) noexcept nogil:
    return Arm(
        arm.shoulder + time * rates.shoulder,
        arm.elbow + time * rates.elbow,
        arm.shoulder_spin + time * rates.shoulder_spin,
        arm.elbow_spin + time * rates.elbow_spin,
    )


cdef inline bint is_raised(Arm* arm) noexcept nogil:
    return -cos(arm.shoulder) - cos(arm.shoulder + arm.elbow) > 1


cdef class Acrobot(Kernel):
    cdef Arm* arms

    def __init__(self, arrays, max_steps):
        super().__init__(arrays, max_steps)
        self.arms = <Arm*>self.table("body", 1, ARM, sizeof(Arm))

    cdef void begin(self, Env* env) noexcept nogil:
        cdef int i
        for i in range(4):
            (<double*>&self.arms[env.index])[i] = uniform(env, -0.1, 0.1)

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef Arm arm = self.arms[env.index]
        cdef double torque = choice(env.teams, 0, 3) - 1
        cdef Arm k1 = arm_rates(arm, torque)  # one Runge-Kutta step
        cdef Arm k2 = arm_rates(moved(arm, k1, ARM_DT / 2), torque)
        cdef Arm k3 = arm_rates(moved(arm, k2, ARM_DT / 2), torque)
        cdef Arm k4 = arm_rates(moved(arm, k3, ARM_DT), torque)
        arm = moved(moved(arm, k1, ARM_DT / 6), k2, ARM_DT / 3)
        arm = moved(moved(arm, k3, ARM_DT / 3), k4, ARM_DT / 6)
        self.arms[env.index] = Arm(
            wrapped(arm.shoulder),
            wrapped(arm.elbow),
            clip(arm.shoulder_spin, -MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN),
            clip(arm.elbow_spin, -MAX_ELBOW_SPIN, MAX_ELBOW_SPIN),
        )
        cdef bint raised = is_raised(&arm)
        env.teams.reward[0] = 0 if raised else -1
        return raised

    cdef void observe(self, Env* env) noexcept nogil:
        cdef Arm* arm = &self.arms[env.index]
        cdef float* obs = env.teams.obs
        obs[0], obs[1] = cos(arm.shoulder), sin(arm.shoulder)
        obs[2], obs[3] = cos(arm.elbow), sin(arm.elbow)
        obs[4], obs[5] = arm.shoulder_spin, arm.elbow_spin

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        stats[0] = is_raised(&self.arms[env.index])


cdef struct Car:
    double x, speed


cdef Car CAR
cdef double LEFT_WALL = -1.2, RIGHT_WALL = 0.6, MAX_SPEED = 0.07, SLOPE_PULL = 0.0025


cdef class MountainCar(Kernel):
    cdef Car* cars
    cdef double goal

    def __init__(self, arrays, max_steps):
        super().__init__(arrays, max_steps)
        self.cars = <Car*>self.table("body", 1, CAR, sizeof(Car))
        self.goal = 0.5

    cdef void begin(self, Env* env) noexcept nogil:
        self.cars[env.index] = Car(uniform(env, -0.6, -0.4), 0)

    cdef bint advance(self, Env* env) noexcept nogil:
        env.teams.reward[0] = -1
        return self.drive(&self.cars[env.index], 0.001 * (choice(env.teams, 0, 3) - 1))

    cdef bint drive(self, Car* car, double thrust) noexcept nogil:
        car.speed = clip(car.speed + thrust - SLOPE_PULL * cos(3 * car.x), -MAX_SPEED, MAX_SPEED)
        car.x = clip(car.x + car.speed, LEFT_WALL, RIGHT_WALL)
        if car.x == LEFT_WALL and car.speed < 0:
            car.speed = 0
        return self.has_arrived(car)

    cdef bint has_arrived(self, Car* car) noexcept nogil:
        return car.x >= self.goal and car.speed >= 0

    cdef void observe(self, Env* env) noexcept nogil:
        env.teams.obs[0], env.teams.obs[1] = self.cars[env.index].x, self.cars[env.index].speed

    cdef void conclude(self, Env* env, int32_t* rank, float* stats) noexcept nogil:
        stats[0] = self.has_arrived(&self.cars[env.index])


cdef class MountainCarContinuous(MountainCar):
    def __init__(self, arrays, max_steps):
        super().__init__(arrays, max_steps)
        self.goal = 0.45

    cdef bint advance(self, Env* env) noexcept nogil:
        cdef double throttle = control(env.teams, 0, 1)
        cdef bint arrived = self.drive(&self.cars[env.index], 0.0015 * throttle)
        env.teams.reward[0] = 100 * arrived - 0.1 * throttle**2
        return arrived


KERNELS = {
    "CartPole-v1": (CartPole, 500),
    "Pendulum-v1": (Pendulum, 200),
    "Acrobot-v1": (Acrobot, 500),
    "MountainCar-v0": (MountainCar, 200),
    "MountainCarContinuous-v0": (MountainCarContinuous, 999),
}


def make_kernel(name, cfg, arrays):
    kernel, time_limit = KERNELS[name]
    return kernel(arrays, cfg.MaxEpisodeStep or time_limit)
