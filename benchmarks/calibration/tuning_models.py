"""The simulators on which the search's options and the bound's constants were chosen."""

import numpy as np
from scipy.special import wrightomega

from benchmarks.calibration.models import Model, integrate_linear, integrate_ode, register_model

SMOOTH: dict[str, Model] = {}
MULTIMODAL: dict[str, Model] = {}


@register_model(SMOOTH, 1.0, 0.3, 0.5, 0.1, 1.0)
def simulate_reaction_chain(k1, k2, k3, k4, feed):
    matrix = [[-k1, k2, 0], [k1, -k2 - k3, k4], [0, k3, -k4]]
    return integrate_linear(matrix, [feed, 0, 0], np.linspace(0.4, 8, 15))


@register_model(SMOOTH, (0.4, 1.2), 0.1, 0.01, 0.02)
def simulate_sirs(contact, recovery, seed, waning):
    def compute_rates(t, s, i):
        return [waning * (1 - s - i) - contact * s * i, (contact * s - recovery) * i]

    return integrate_ode(compute_rates, [1 - seed, seed], 40, 20)


@register_model(SMOOTH, 2.0, 0.2, 0.5, 0.25, 10.0)
def simulate_oral_dose(absorption, elimination, outflow, inflow, volume):
    matrix = [[-absorption, 0, 0], [absorption, -elimination - outflow, inflow], [0, outflow, -inflow]]
    times = np.geomspace(0.1, 24, 16)
    return [integrate_linear(matrix, dose, times)[1] / volume for dose in ([100, 0, 0], [0, 100, 0])]


@register_model(SMOOTH, 20.0, 100.0, 2e-5, (0.6, 1.0), 60.0, 30.0, 2e-7)
def simulate_randles_cell(series, transfer, layer, exponent, warburg, film, film_capacitance):
    s = 1j * np.geomspace(0.3, 1e6, 30)
    z = series + 1 / (layer * s**exponent + 1 / (transfer + warburg / s**0.5))
    z += film / (1 + s * film * film_capacitance)
    return [np.log(abs(z)), np.angle(z)]


@register_model(SMOOTH, 1e-9, (1.2, 1.9), 5.0, 1e6)
def simulate_diode(saturation, ideality, series, shunt):
    voltages, thermal = np.linspace(0.03, 1.2, 40), 0.02585 * ideality
    omega = wrightomega(np.log(saturation * series / thermal) + (voltages + saturation * series) / thermal)
    return np.log(thermal / series * omega - saturation + voltages / shunt)


@register_model(SMOOTH, 1.0, 2.0, 3.0, 0.08, 20.0)
def simulate_enzyme(max_rate, affinity, product_inhibition, decay, substrate_inhibition):
    def run_assay(feed):
        def compute_rates(t, s, e):
            saturation = affinity * (1 + (feed - s) / product_inhibition) + s + s * s / substrate_inhibition
            return [-max_rate * e * s / saturation, -decay * e]

        return feed - integrate_ode(compute_rates, [feed, 1], 16, 12)[0]

    return [run_assay(feed) for feed in (1, 6, 30)]


@register_model(SMOOTH, 1.0, 2.0, 3.0, 4.0, 0.1, 0.3, 1.0, 3.0)
def simulate_thermal_ladder(r1, r2, r3, r4, *capacities):
    a, b, c, d = 1 / r1, 1 / r2, 1 / r3, 1 / r4
    conductances = np.array([[a, -a, 0, 0], [-a, a + b, -b, 0], [0, -b, b + c, -c], [0, 0, -c, c + d]])
    steady, times = np.linalg.solve(conductances, [1, 0, 0, 0]), np.geomspace(0.02, 100, 20)
    states = steady[:, None] - integrate_linear(-conductances / np.c_[list(capacities)], steady, times)
    return states[[0, 1, 3]]


@register_model(SMOOTH, (0.2, 0.7), 3.0, 0.4, 0.03, 0.2, 0.5)
def simulate_monod_batch(max_growth, saturation, biomass_yield, decay, inoculum, production):
    def compute_rates(t, x, s, p):
        growth = max_growth * x * s / (saturation + abs(s))
        return [growth - decay * x, -growth / biomass_yield, production * growth]

    return integrate_ode(compute_rates, [inoculum, 15, 0], 24, 16)


@register_model(SMOOTH, 1.0, 0.6, 1.0, 0.3, 2.0, (1.0, 3.0), 1.0, 0.4, 0.05)
def simulate_gene_cascade(transcription, turnover, translation, decay, threshold, hill, gain, loss, leak):
    def compute_rates(t, m, p, q):
        drive = abs(p / threshold) ** hill
        return [
            transcription - turnover * m,
            translation * m - decay * p,
            leak + gain * drive / (1 + drive) - loss * q,
        ]

    return integrate_ode(compute_rates, [0, 0, 0], 12, 18)


@register_model(SMOOTH, 1.0, 0.5, 0.7, 0.4, 0.6, 0.3, 0.5, 0.2, 0.3, 0.2, 0.1, 0.15)
def simulate_compartment_ring(*rates):
    matrix = np.zeros((5, 5))
    matrix[[1, 0, 2, 1, 3, 2, 4, 3, 0, 4], [0, 1, 1, 2, 2, 3, 3, 4, 4, 0]] = rates[:10]
    matrix -= np.diag(matrix.sum(axis=0) + np.array([rates[10], 0, 0, rates[11], 0]))
    times = np.geomspace(0.2, 15, 10)
    return np.vstack([integrate_linear(matrix, np.eye(5)[source], times)[:4] for source in (0, 3)])


@register_model(MULTIMODAL, (0.3, 3.0), (2.0, 20.0), (-0.4, 0.4), (0.0, 2 * np.pi))
def simulate_chirp(amplitude, frequency, sweep, phase):
    t = np.linspace(0, 5, 80)
    return amplitude * np.sin(frequency * t + sweep * t**2 + phase)


@register_model(MULTIMODAL, (0.3, 2.0), (1.0, 15.0), (0.3, 2.0), (1.0, 15.0))
def simulate_two_tones(first, first_frequency, second, second_frequency):
    t = np.linspace(0, 6, 70)
    return first * np.sin(first_frequency * t) + second * np.cos(second_frequency * t)


@register_model(MULTIMODAL, *[(0.3, 2.0), (0.0, 10.0), (0.1, 0.5)] * 3)
def simulate_lorentz_lines(*lines):
    x = np.linspace(0, 10, 120)
    return sum(a / (1 + ((x - center) / width) ** 2) for a, center, width in np.reshape(lines, (-1, 3)))


@register_model(MULTIMODAL, (0.2, 1.5), (0.0, 10.0), (0.2, 1.5), (0.0, 10.0), (0.2, 0.6))
def simulate_echoes(first, first_delay, second, second_delay, width):
    x = (np.linspace(0, 10, 100) - np.array([[first_delay], [second_delay]])) / width
    return np.array([first, second]) @ ((1 - x**2) * np.exp(-(x**2) / 2))


@register_model(MULTIMODAL, (0.2, 2.0), (0.6, 3.0), (-2.0, 2.0), (-2.0, 2.0))
def simulate_van_der_pol(damping, frequency, position, velocity):
    def compute_rates(t, x, v):
        return [frequency * v, damping * (1 - x * x) * v - frequency * x]

    return integrate_ode(compute_rates, [position, velocity], 16, 40)[0]


@register_model(MULTIMODAL, 4.0, 2.0, 6.0, 0.05, (0.5, 2.0), (-1.0, 1.0))
def simulate_coupled_masses(k1, k2, k3, damping, first, second):
    matrix = [[0, 0, 1, 0], [0, 0, 0, 1], [-k1 - k2, k2, -damping, 0], [k2, -k2 - k3, 0, -damping]]
    return integrate_linear(matrix, [first, second, 0, 0], np.linspace(0.3, 14, 45))[:2]
