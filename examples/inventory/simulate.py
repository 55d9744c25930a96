"""Print the mean daily cost of a stock policy over one random year. Each run gives another value.

Usage: python3 simulate.py REORDER_LEVEL ORDER_SIZE
"""

import random
import sys
from collections import deque

DAY_COUNT, LEAD_DAYS, MEAN_DEMAND = 365, 3, 10
HOLDING_COST, ORDER_COST, LOST_SALE_COST = 0.2, 40, 8

reorder_level, order_size = map(int, sys.argv[1:])
stock, deliveries, cost = reorder_level + order_size, deque([0] * LEAD_DAYS), 0.0
for _ in range(DAY_COUNT):
    stock += deliveries.popleft() - random.expovariate(1 / MEAN_DEMAND)
    cost += HOLDING_COST * stock if stock > 0 else -LOST_SALE_COST * stock
    stock = max(stock, 0)
    is_ordering = stock + sum(deliveries) <= reorder_level
    deliveries.append(order_size * is_ordering)
    cost += ORDER_COST * is_ordering
print(cost / DAY_COUNT)
