"""Sorting the rows of a table into groups: numbering their labels, and moving each value to its group's stretch.

It is a counting sort. Each thread has a piece of the rows, with a hash table of its own.
"""

from ...compiler.build import kernel
from ...compiler.hints import will_read, will_write
from ...compiler.primitives import claim, fewer, integers_at, scratch
from ...records.labels import SLOT, Labels, Numbering
from ...records.layouts import Queue
from ...records.structures import Integers
from ..reduce.blocks import aligned
from ..reduce.passes import extent

GOLDEN = -0x61C8864680B583EB  # 2⁶⁴ over the golden ratio. It is odd, so a product with it loses nothing
SHORT = 15  # bytes, which two words hold beside their number
AHEAD = 256  # rows, in which memory can arrive
TOGETHER = 128  # rows, whose slots the nearest cache holds


@kernel
def bytes_of(labels: Labels, row: int) -> tuple[int, int]:
    """Where a label begins, and how long it is."""
    if labels.offsets.address == 0:
        return row * labels.width, labels.width
    return labels.offsets[row], labels.offsets[row + 1] - labels.offsets[row]


@kernel
def word_at(labels: Labels, place: int) -> int:
    return integers_at(labels.data + place, 1)[0]


@kernel
def key_of(labels: Labels, row: int) -> tuple[int, int]:
    """Two words: a short label itself, with its length; or a long one's hash, and its length negated.

    A label's last word overlaps those before it, so nothing is read past the end of the data.
    """
    place, size = bytes_of(labels, row)
    if size < 8:
        first = fewer(place, labels.size - 8)
        return word_at(labels, first) >> 8 * fewer(place - first, 7) & ((1 << 8 * size) - 1), size + 1
    head, last = word_at(labels, place), word_at(labels, place + size - 8)
    if size <= SHORT:
        return head, last >> 8 & (2**56 - 1) | size << 56
    for done in range(8, size - 8, 8):
        head = scrambled(head) + word_at(labels, place + done)
    return scrambled(head) + last, -size


@kernel
def scrambled(word: int) -> int:
    return (word ^ (word >> 32 & (2**32 - 1))) * GOLDEN


@kernel
def are_same(labels: Labels, place: int, other: int, size: int) -> bool:
    """For two long ones."""
    done = size - 8
    while done > 0 and word_at(labels, place + done) == word_at(labels, other + done):
        done -= 8
    return done <= 0 and word_at(labels, place) == word_at(labels, other)


@kernel
def hash_of(head: int, tail: int) -> int:
    return scrambled(head + tail * GOLDEN)


@kernel
def slot_at(numbering: Numbering, slot: int) -> Integers:
    return integers_at(aligned(numbering.slots.address) + 8 * SLOT * (slot & (1 << numbering.bits) - 1), SLOT)


@kernel
def look_up(labels: Labels, numbering: Numbering, row: int, head: int, tail: int) -> int:
    """The number of a label: a new one if it has none yet, or -1 if the table is crowded.

    By double hashing of pairs of slots, each of which is one line of the cache.
    """
    shift, mixed, place = 64 - numbering.bits, hash_of(head, tail), bytes_of(labels, row)[0]
    slot = mixed >> shift & -2
    while True:
        held = slot_at(numbering, slot)
        if held[2] == 0:
            break
        if held[0] == head and held[1] == tail and (tail > 0 or are_same(labels, place, held[3], -tail)):
            return held[2]
        slot += (scrambled(mixed) >> shift & -4 | 2) - 1 if slot & 1 else 1
    if numbering.found == numbering.firsts.size:
        return -1
    held[0], held[1], held[2], held[3] = head, tail, numbering.found, place
    numbering.found += 1
    return held[2]


@kernel
def read_keys(labels: Labels, numbering: Numbering, first: int, count: int, keys: Integers) -> None:
    """Each row's key and the address of its slots, which are sent for now so that no look-up waits for memory."""
    for k in range(count):
        head, tail = key_of(labels, first + k)
        slot = slot_at(numbering, hash_of(head, tail) >> 64 - numbering.bits & -2).address
        keys[3 * k], keys[3 * k + 1], keys[3 * k + 2] = head, tail, slot
        will_write(slot)
        will_read(labels.data + bytes_of(labels, first + k)[0] + 16 * AHEAD)
        will_read(labels.offsets.address + 8 * (first + k + 2 * AHEAD))


@kernel
def count_row(numbering: Numbering, row: int, code: int) -> None:
    if numbering.sizes[code] == 0:
        numbering.firsts[code] = row
    numbering.codes[row] = code
    numbering.sizes[code] += 1


@kernel
def number_texts(labels: Labels, numbering: Numbering, begin: int, stop: int) -> bool:
    """False if the table is crowded. Most are short, and found in their first pair."""
    keys = integers_at(scratch(24 * TOGETHER), 3 * TOGETHER)
    for first in range(begin, stop, TOGETHER):
        count = fewer(TOGETHER, stop - first)
        read_keys(labels, numbering, first, count, keys)
        for k in range(count):
            head, tail, pair = keys[3 * k], keys[3 * k + 1], integers_at(keys[3 * k + 2], 2 * SLOT)
            held = integers_at(pair.address + 8 * SLOT * ((pair[0] ^ head | pair[1] ^ tail) != 0), SLOT)
            found = (held[0] == head) & (held[1] == tail) & (tail > 0)
            code = held[2] if found else look_up(labels, numbering, first + k, head, tail)
            if code < 0:
                return False
            count_row(numbering, first + k, code)
    return True


@kernel
def number_words(labels: Labels, numbering: Numbering, first: int, stop: int) -> bool:
    """The same for labels of one word at most. A small whole number is its own number, and others follow those."""
    words, small, width = integers_at(labels.data, labels.size // 8), numbering.found, labels.width
    for row in range(first, stop):
        head = words[row] if width == 8 else key_of(labels, row)[0]
        code = head if 0 <= head < small else look_up(labels, numbering, row, head, width)
        if code < 0:
            return False
        count_row(numbering, row, code)
    return True


@kernel
def number_labels(labels: Labels, numberings: Numbering, queue: Queue) -> None:
    """A piece's ``found`` is left at -1 if its table is too small."""
    piece = claim(queue)
    while piece < queue.stop:
        first, stop = extent(queue, piece)
        own, short = numberings[piece], 0 < labels.width <= 8
        if not (number_words(labels, own, first, stop) if short else number_texts(labels, own, first, stop)):
            own.found = -1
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
