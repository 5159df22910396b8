"""The kinds of random room, and what each is furnished with."""

from collections.abc import Callable
from dataclasses import dataclass

from pvmap.simulation import chairs, fittings
from pvmap.simulation.furnisher import Furnisher
from pvmap.simulation.pieces import Piece


@dataclass(frozen=True)
class Plan:
    """A room's furniture: one piece for the middle, and those along three of the walls.

    The fourth wall has the window.
    """

    middle: Piece
    south: list[Piece]
    east: list[Piece]
    west: list[Piece]


def bedroom(f: Furnisher) -> Plan:
    chair = f.chair(chairs.slatted, chairs.with_arms)
    south = [f.under_picture(f.dresser()), f.waiting_chairs(chair, 1), f.bookshelf()]
    return Plan(f.rug(), south, [fittings.door(), f.side_table()], [f.bed()])


def living_room(f: Furnisher) -> Plan:
    seats = f.waiting_chairs(f.chair(chairs.with_arms), 2)
    west = [f.bookshelf(), f.under_picture(f.dresser())]
    return Plan(f.coffee_table(), [f.sofa(), f.bookshelf()], [seats, fittings.door()], west)


def dining_room(f: Furnisher) -> Plan:
    table = f.table_with_chairs(f.chair(chairs.slatted), f.one_of([4, 6, 8]), touching=0.2)
    south = [f.under_picture(f.dresser()), f.bookshelf()]
    return Plan(table, south, [fittings.door(), f.picture()], [f.under_picture(f.side_table())])


def meeting_room(f: Furnisher) -> Plan:
    table = f.table_with_chairs(f.chair(chairs.office), f.one_of([8, 10, 12]), touching=0.4)
    south = [f.picture(), f.side_table(), f.picture()]
    return Plan(table, south, [fittings.door(), f.picture()], [fittings.whiteboard()])


def waiting_room(f: Furnisher) -> Plan:
    long_row = f.waiting_chairs(f.chair(chairs.with_arms), f.one_of([4, 5, 6]))
    short_row = f.waiting_chairs(f.chair(chairs.slatted), f.one_of([3, 4, 5]))
    east = [fittings.door(), f.side_table()]
    return Plan(f.coffee_table(), [f.under_picture(long_row)], east, [f.under_picture(short_row)])


def office(f: Furnisher) -> Plan:
    table = f.table_with_chairs(f.chair(chairs.with_arms), 4, touching=0.2)
    chair = f.chair(chairs.office)
    south = [f.workplace(chair), f.under_picture(f.workplace(chair))]
    return Plan(table, south, [f.bookshelf(), fittings.door()], [f.under_picture(f.side_table())])


KINDS: dict[str, Callable[[Furnisher], Plan]] = {
    "bedroom": bedroom,
    "living room": living_room,
    "dining room": dining_room,
    "meeting room": meeting_room,
    "waiting room": waiting_room,
    "office": office,
}
