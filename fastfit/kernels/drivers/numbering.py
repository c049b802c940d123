"""Sorting the rows of a table into groups: numbering their labels, and moving each value to its group's stretch.

It is a counting sort. Each thread has a piece of the rows, with a hash table of its own.
"""

from ...compiler.build import kernel
from ...compiler.hints import will_write
from ...compiler.primitives import claim, fewer, integers_at
from ...records.labels import SLOT, Labels, Numbering
from ...records.layouts import Queue
from ..reduce.passes import extent

GOLDEN = -0x61C8864680B583EB  # 2⁶⁴ over the golden ratio. It is odd, so a product with it loses nothing
SHORT = 15  # bytes, which two words hold beside their number
AHEAD = 256  # rows, in which memory can arrive


@kernel
def bytes_of(labels: Labels, row: int) -> tuple[int, int]:
    """Where a label begins, and how long it is."""
    if labels.offsets.address == 0:
        return row * labels.width, labels.width
    return labels.offsets[row], labels.offsets[row + 1] - labels.offsets[row]


@kernel
def word_at(labels: Labels, place: int, left: int) -> int:
    """Eight bytes, or those that are left of a label. Nothing is read past the end of the data."""
    first = fewer(place, labels.size - 8)
    word = integers_at(labels.data + first, 1)[0] >> 8 * fewer(place - first, 7)
    return word if left >= 8 else word & ((1 << 8 * left) - 1)


@kernel
def key_of(labels: Labels, row: int) -> tuple[int, int]:
    """Two words: a short label itself, with its length; or a long one's hash, and its length negated."""
    place, size = bytes_of(labels, row)
    if 8 < size <= SHORT:  # the commonest text, whose last eight bytes overlap its first
        last = integers_at(labels.data + place + size - 8, 1)[0]
        return integers_at(labels.data + place, 1)[0], last >> 8 & (2**56 - 1) | size << 56
    head = word_at(labels, place, size)
    if size <= 8:
        return head, size
    for done in range(8, size, 8):
        head = (head ^ (head >> 32 & (2**32 - 1))) * GOLDEN + word_at(labels, place + done, size - done)
    return head, -size


@kernel
def are_same(labels: Labels, row: int, other: int) -> bool:
    """For two of one length."""
    (place, size), other_place = bytes_of(labels, row), bytes_of(labels, other)[0]
    differences = 0
    for done in range(0, size, 8):
        differences |= word_at(labels, place + done, size - done) ^ word_at(labels, other_place + done, size - done)
    return differences == 0


@kernel
def look_up(labels: Labels, numbering: Numbering, row: int, head: int, tail: int) -> int:
    """The number of a label: a new one if it has none yet, or -1 if the table is crowded. By double hashing."""
    shift, mask, mixed = 64 - numbering.bits, (1 << numbering.bits) - 1, (head + tail * GOLDEN) * GOLDEN
    slot = mixed >> shift
    while True:
        held = integers_at(numbering.slots.address + 8 * SLOT * (slot & mask), SLOT)
        if held[2] == 0:
            break
        if held[0] == head and held[1] == tail and (tail >= 0 or are_same(labels, row, numbering.firsts[held[2]])):
            return held[2]
        slot += (mixed ^ (mixed >> 29 & (2**35 - 1))) * GOLDEN >> shift | 1
    if numbering.found == numbering.firsts.size:
        return -1
    held[0], held[1], held[2] = head, tail, numbering.found
    numbering.found += 1
    return held[2]


@kernel
def number_piece(labels: Labels, numbering: Numbering, first: int, stop: int) -> None:
    """A small whole number is its own number, and other labels follow those. ``found`` is left at -1 on failure."""
    firsts, sizes, codes, width = numbering.firsts, numbering.sizes, numbering.codes, labels.width
    words, small = integers_at(labels.data, labels.size // 8), numbering.found if 0 < width <= 8 else 0
    for row in range(first, stop):
        head, tail = (words[row], 0) if width == 8 else key_of(labels, row)
        code = head if 0 <= head < small else look_up(labels, numbering, row, head, tail)
        if code < 0:
            numbering.found = -1
            return
        if sizes[code] == 0:
            firsts[code] = row
        codes[row] = code
        sizes[code] += 1


@kernel
def number_labels(labels: Labels, numberings: Numbering, queue: Queue) -> None:
    piece = claim(queue)
    while piece < queue.stop:
        first, stop = extent(queue, piece)
        number_piece(labels, numberings[piece], first, stop)
        piece = claim(queue)


@kernel
def find_places(numberings: Numbering, queue: Queue) -> None:
    """Replace each row's number by its place in the order of the groups. ``firsts`` hold each label's group, and
    ``sizes`` the next place in each group."""
    piece = claim(queue)
    while piece < queue.stop:
        first, stop = extent(queue, piece)
        codes, groups, places = numberings[piece].codes, numberings[piece].firsts, numberings[piece].sizes
        for row in range(first, stop):
            group = groups[codes[row]]
            codes[row] = places[group]
            places[group] += 1
        piece = claim(queue)


@kernel
def move_to_places(source: int, places: int, target: int, queue: Queue) -> None:
    """``target[places] = source``, for items of eight bytes."""
    values, moved = integers_at(source, queue.total), integers_at(target, queue.total)
    destinations, piece = integers_at(places, queue.total), claim(queue)
    while piece < queue.stop:
        first, stop = extent(queue, piece)
        for row in range(first, stop):
            will_write(target + 8 * destinations[fewer(row + AHEAD, stop - 1)])
            moved[destinations[row]] = values[row]
        piece = claim(queue)
