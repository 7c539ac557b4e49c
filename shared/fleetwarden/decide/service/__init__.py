"""A service: one workload on several scale sets, its members.

Each member is assessed and changed as a pool is, with its own reads, operations and back-off. What
must hold for the whole is worked out on all the members together, as if they were one pool:

    status      the members' statuses, and the service's: notices, zones, the breaker and requests
    readings    its metrics, from the members'
    size        the one size to hold, in weights
    markets     what the allocator is told of each member
    decision    each member's share of that size, and its changes, within one budget
"""
