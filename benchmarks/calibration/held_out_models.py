"""The simulators of the reported figures. No option or constant was chosen on them."""

from math import exp, sqrt

import numpy as np

from benchmarks.calibration.models import Model, integrate_linear, integrate_ode, register_model

SMOOTH: dict[str, Model] = {}
MULTIMODAL: dict[str, Model] = {}


@register_model(SMOOTH, (0.2, 0.7), 1.5, 100.0, 55.0, 0.17, 1.7, 0.06, 0.011)
def simulate_fermenter(max_growth, saturation, inhibition, max_product, biomass_yield, alpha, beta, death):
    def compute_rates(t, x, s, p):
        s = max(s, 0)
        growth = max_growth * s / (saturation + s + s * s / inhibition) * max(1 - p / max_product, 0)
        return [
            x * (growth - death),
            -x * growth / biomass_yield,
            x * (alpha * growth + beta * s / (0.1 + s)),
        ]

    return np.vstack([integrate_ode(compute_rates, [0.2, feed, 0], 36, 12) for feed in (15, 80)])


@register_model(SMOOTH, 3e-15, 170.0, (0.9, 1.2), 1e-13, (1.3, 2.0), 0.07, 20.0, 0.5)
def simulate_transistor(saturation, beta, ideality, leakage, leakage_ideality, knee, base, emitter):
    """The forward Gummel–Poon model, whose junction voltage is found by bisection."""
    applied = np.linspace(0.35, 1.0, 27)
    junction, step = applied / 2, applied / 4
    for _ in range(44):
        ideal = saturation * np.expm1(junction / (0.02585 * ideality))
        collector = 2 * ideal / (1 + np.sqrt(1 + 4 * ideal / knee))
        current = ideal / beta + leakage * np.expm1(junction / (0.02585 * leakage_ideality))
        excess = junction + current * base + (current + collector) * emitter - applied
        junction, step = junction - np.sign(excess) * step, step / 2
    return np.log([collector, current])


@register_model(SMOOTH, (0.5, 1.4), 0.3, 0.12, 0.02, 0.005, 0.02)
def simulate_seird(contact, incubation, recovery, mortality, seed, distancing):
    def compute_rates(t, s, e, i, deaths):
        infections = contact * exp(-distancing * t) * s * i
        return [
            -infections,
            infections - incubation * e,
            incubation * e - (recovery + mortality) * i,
            mortality * i,
        ]

    return integrate_ode(compute_rates, [1 - seed, 0, seed, 0], 60, 20)[1:]


@register_model(SMOOTH, 0.6, 0.3, 0.2, 2.7, 0.4)
def simulate_pinene(k1, k2, k3, k4, k5):
    matrix = np.zeros((5, 5))
    matrix[[1, 2, 3, 4, 2], [0, 0, 2, 2, 4]] = k1, k2, k3, k4, k5
    return integrate_linear(matrix - np.diag(matrix.sum(axis=0)), np.eye(5)[0], np.linspace(0.2, 4, 10))


@register_model(SMOOTH, 1.8, 2.2, 1.9, 1.8, 0.5)
def simulate_methanol_conversion(k1, k2, k3, k4, k5):
    def compute_rates(t, a, b, c):
        share = k1 * a / ((k2 + k5) * abs(a) + b + 1e-9)
        return [
            share * b - (2 * k1 + k3 + k4) * a,
            share * (k2 * a - b) + k3 * a,
            share * (b + k5 * a) + k4 * a,
        ]

    return integrate_ode(compute_rates, [1, 0, 0], 1.1, 16)


@register_model(SMOOTH, 1.0, 0.1, 0.3, 0.5, 10.0, 3.0)
def simulate_viral_load(supply, turnover, infectivity, cell_death, production, clearance):
    def compute_rates(t, healthy, infected, virus):
        infections = infectivity * healthy * virus
        return [
            supply - turnover * healthy - infections,
            infections - cell_death * infected,
            production * infected - clearance * virus,
        ]

    return integrate_ode(compute_rates, [5, 0.5, 1], 10, 16)


@register_model(SMOOTH, 0.025, 0.03, 5e-4, 200.0, 0.12, 100.0)
def simulate_glucose_test(effectiveness, action_rate, sensitivity, bolus, clearance, secretion):
    def compute_rates(t, glucose, action, insulin):
        uptake = effectiveness * (glucose - 90) + action * glucose
        return [-uptake, action_rate * (sensitivity * insulin - action), -clearance * insulin]

    return integrate_ode(compute_rates, [90 + bolus, 0, secretion], 100, 25)[[0, 2]]


@register_model(SMOOTH, 2.0, 0.02, 0.1, 5e-4, 1e-3)
def simulate_dc_motor(resistance, inductance, constant, inertia, friction):
    matrix = [[-resistance / inductance, -constant / inductance], [constant / inertia, -friction / inertia]]
    steady = np.linalg.solve(matrix, [-12 / inductance, 0])
    return steady[:, None] - integrate_linear(matrix, steady, np.geomspace(0.002, 0.6, 25))


@register_model(SMOOTH, 1.0, 1.0, 1.0, 1.0, 0.5, 1.0, 0.2)
def simulate_ladder_filter(source, c1, l1, c2, l2, load, loss):
    s = 1j * np.geomspace(0.05, 10, 24)
    output = load + loss + s * l2
    middle = 1 / (s * c2 + 1 / output)
    inner = 1 / (s * c1 + 1 / (loss + s * l1 + middle))
    gain = inner / (source + inner) * middle / (loss + s * l1 + middle) * load / output
    return [np.log(abs(gain)), np.log(abs(source + inner)), np.angle(source + inner)]


@register_model(SMOOTH, 0.02, 0.015, 4.0, 0.03, 90.0, 4000.0)
def simulate_battery_pulse(ohmic, fast, fast_time, slow, slow_time, capacity):
    t = np.geomspace(0.3, 400, 25)
    rises = [1 - np.exp(-t / fast_time), 1 - np.exp(-t / slow_time)]
    relaxation = sum(r * rise[-1] * (1 - rise) for r, rise in zip((fast, slow), rises, strict=True))
    return [ohmic + fast * rises[0] + slow * rises[1] + t / capacity, relaxation + t[-1] / capacity]


@register_model(SMOOTH, 0.5, (2.0, 8.0), 0.15, 1.0, 0.4, 0.2)
def simulate_stirred_reactor(rate, activation, heat, cooling, dilution, side_rate):
    def compute_rates(t, a, b, temperature):
        reaction = rate * a * exp(activation * temperature / (1 + temperature))
        return [
            dilution * (1 - a) - reaction,
            reaction - (dilution + side_rate) * b,
            heat * reaction - (cooling + dilution) * temperature,
        ]

    return integrate_ode(compute_rates, [1, 0, 0], 6, 18)


@register_model(SMOOTH, (0.3, 0.8), 2e-4, (1.1, 1.7), 0.2, 0.08, 0.03)
def simulate_mosfet(threshold, gain, slope, degradation, modulation, barrier):
    gate, drain = np.linspace(0.2, 1.8, 20), np.array([[0.05], [0.6], [1.8]])
    pinch = (gate - threshold + barrier * drain) / slope
    forward, reverse = (np.logaddexp(0, (pinch - v) / 0.0517) for v in (0, drain))
    return (
        gain
        * slope
        * (forward**2 - reverse**2)
        * (1 + modulation * drain)
        / (1 + degradation * 0.0517 * forward)
    )


@register_model(SMOOTH, 0.1, 0.5, 0.1, 0.3, 0.2, 0.15, 0.4, 0.3)
def simulate_drug_binding(elimination, binding, release, synthesis, turnover, uptake, outflow, inflow):
    def compute_rates(t, drug, target, bound, tissue):
        net, exchange = binding * drug * target - release * bound, outflow * drug - inflow * tissue
        return [
            -elimination * drug - net - exchange,
            synthesis - turnover * target - net,
            net - uptake * bound,
            exchange,
        ]

    return integrate_ode(compute_rates, [6, synthesis / turnover, 0, 0], 20, 20)[:3]


@register_model(SMOOTH, 0.5, 0.4, 0.3, 0.1, 1.0, 1.5)
def simulate_tank_cascade(first_valve, second_valve, third_valve, bypass, second_area, third_area):
    def compute_rates(t, *levels):
        a, b, c = (level / sqrt(abs(level) + 0.01) for level in levels)
        inflow = second_valve * b + bypass * a - third_valve * c
        return [
            exp(-t / 8) - (first_valve + bypass) * a,
            (first_valve * a - second_valve * b) / second_area,
            inflow / third_area,
        ]

    return integrate_ode(compute_rates, [0.2, 0.2, 0.2], 25, 16)


@register_model(SMOOTH, 0.04, 2500.0, 2e-11, 2e-12, 100.0, 2e4, 1e-12)
def simulate_hybrid_pi(transconductance, r_pi, c_pi, c_mu, r_base, r_out, c_out):
    s = 2j * np.pi * np.geomspace(1e5, 3e9, 18)
    y11, y21 = 1 / r_pi + s * (c_pi + c_mu), transconductance - s * c_mu
    divider = 1 / (1 + r_base * y11)
    y22 = 1 / r_out + s * (c_mu + c_out) + s * c_mu * y21 * r_base * divider
    logs = np.log([y11 * divider, y21 * divider, y22])
    return np.vstack([logs.real, logs.imag[[0, 2]]])


@register_model(SMOOTH, 1.0, 0.5, 0.4, 1.5, 0.5, 0.4, 1.5, 0.5, 0.4, 2.0, 0.15)
def simulate_kinase_cascade(k1, m1, v1, k2, m2, v2, k3, m3, v3, feedback, decay):
    def compute_rates(t, a, b, c):
        return [
            k1 * exp(-decay * t) * (1 - a) / (1 + feedback * c) - v1 * a / (m1 + a),
            k2 * a * (1 - b) - v2 * b / (m2 + b),
            k3 * b * (1 - c) - v3 * c / (m3 + c),
        ]

    return integrate_ode(compute_rates, [0, 0, 0], 15, 25)


@register_model(MULTIMODAL, (0.3, 3.0), (1.0, 25.0), (0.0, 2 * np.pi), (0.02, 0.6), (-1.0, 1.0))
def simulate_ringdown(amplitude, frequency, phase, damping, offset):
    t = np.linspace(0, 6, 90)
    return offset + amplitude * np.exp(-damping * t) * np.cos(frequency * t + phase)


@register_model(MULTIMODAL, (0.0, 0.5), *[(0.3, 2.0), (0.0, 10.0), (0.15, 0.6)] * 3)
def simulate_gaussian_peaks(baseline, *peaks):
    x = np.linspace(0, 10, 110)
    return baseline + sum(
        a * np.exp(-(((x - center) / width) ** 2) / 2) for a, center, width in np.reshape(peaks, (-1, 3))
    )


@register_model(MULTIMODAL, 1.0, 0.5, 1.0, 0.3)
def simulate_predator_prey(birth, predation, death, conversion):
    def compute_rates(t, log_prey, log_predators):
        return [birth - predation * exp(log_predators), conversion * exp(log_prey) - death]

    return np.exp(integrate_ode(compute_rates, [1.6, 0], 25, 30))


@register_model(MULTIMODAL, (0.3, 3.0), (0.1, 0.6), (0.6, 1.0), (0.0, 0.1))
def simulate_thin_film(thickness, reflectance, scale, dispersion):
    wavenumbers = np.linspace(1.2, 2.5, 80)
    phase = 2 * np.pi * thickness * wavenumbers * (1.5 + dispersion * wavenumbers**2 / 4)
    return scale / (1 + 4 * reflectance / (1 - reflectance) ** 2 * np.sin(phase) ** 2)


@register_model(MULTIMODAL, 6.0, 0.1, (0.3, 2.5), (-1.0, 1.0))
def simulate_pendulum(stiffness, damping, angle, velocity):
    def compute_rates(t, x, v):
        return [v, -stiffness * np.sin(x) - damping * v]

    return integrate_ode(compute_rates, [angle, velocity], 18, 60)[0]


@register_model(MULTIMODAL, *[(1.0, 10.0), (0.01, 0.06), (0.3, 2.0)] * 2)
def simulate_resonances(*modes):
    s = 1j * np.linspace(0.5, 11, 100)
    response = sum(
        a * w * s / (s**2 + 2 * ratio * w * s + w**2) for w, ratio, a in np.reshape(modes, (-1, 3))
    )
    return [response.real, response.imag]
