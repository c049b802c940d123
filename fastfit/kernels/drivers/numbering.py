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
def long_hash(labels: Labels, place: int, size: int) -> int:
    head = word_at(labels, place)
    for done in range(8, size - 8, 8):
        head = scrambled(head) + word_at(labels, place + done)
    return scrambled(head) + word_at(labels, place + size - 8)


@kernel
def key_of(labels: Labels, place: int, size: int) -> tuple[int, int]:
    """Two words: a short label itself, with its length; or a long one's hash, and its length negated.

    A label's last word overlaps those before it, so nothing is read past the end of the data.
    """
    if size < 8:
        first = fewer(place, labels.size - 8)
        return word_at(labels, first) >> 8 * fewer(place - first, 7) & ((1 << 8 * size) - 1), size + 1
    if size <= SHORT:
        return word_at(labels, place), word_at(labels, place + size - 8) >> 8 & (2**56 - 1) | size << 56
    return long_hash(labels, place, size), -size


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
def holds(labels: Labels, held: Integers, row: int, head: int, tail: int) -> bool:
    """Whether a slot is that of the row's label."""
    alike = (held[0] == head) & (held[1] == tail)
    return alike and (tail > 0 or are_same(labels, bytes_of(labels, row)[0], held[3], -tail))


@kernel
def look_up(labels: Labels, numbering: Numbering, row: int, head: int, tail: int) -> int:
    """The number of a label: a new one if it has none yet, or -1 if the table is crowded.

    By double hashing of pairs of slots, each of which is one line of the cache.
    """
    shift, mixed = 64 - numbering.bits, hash_of(head, tail)
    slot = mixed >> shift & -2
    while True:
        held = slot_at(numbering, slot)
        if held[2] == 0:
            break
        if holds(labels, held, row, head, tail):
            return held[2]
        slot += (scrambled(mixed) >> shift & -4 | 2) - 1 if slot & 1 else 1
    if numbering.found == numbering.firsts.size:
        return -1
    held[0], held[1], held[2], held[3] = head, tail, numbering.found, bytes_of(labels, row)[0]
    numbering.firsts[held[2]] = row
    numbering.found += 1
    return held[2]


@kernel
def likeliest_slot(keys: Integers, k: int) -> Integers:
    """Of the first pair."""
    pair = integers_at(keys[3 * k + 2], 2 * SLOT)
    return integers_at(pair.address + 8 * SLOT * ((pair[0] ^ keys[3 * k] | pair[1] ^ keys[3 * k + 1]) != 0), SLOT)


@kernel
def read_keys(labels: Labels, numbering: Numbering, first: int, count: int, keys: Integers) -> None:
    """Each row's key and the address of its slots. What a look-up reads is sent for now, so that none waits."""
    slots, shift, pairs = slot_at(numbering, 0).address, 64 - numbering.bits, (1 << numbering.bits) - 2
    for k in range(count):
        place, size = bytes_of(labels, first + k)
        head, tail = key_of(labels, place, size)
        slot = slots + 8 * SLOT * (hash_of(head, tail) >> shift & pairs)
        keys[3 * k], keys[3 * k + 1], keys[3 * k + 2] = head, tail, slot
        will_write(slot)
        will_read(labels.data + place + 16 * AHEAD)
    for k in range(count if keys[1] < 0 else 0):
        will_read(labels.data + likeliest_slot(keys, k)[3])


@kernel
def number_by_keys(labels: Labels, numbering: Numbering, first: int, count: int, keys: Integers) -> bool:
    """False if the table is crowded. Most labels are found in their first pair."""
    codes, sizes = integers_at(numbering.codes.address + 8 * first, count), numbering.sizes
    read_keys(labels, numbering, first, count, keys)
    for k in range(count):
        head, tail, held = keys[3 * k], keys[3 * k + 1], likeliest_slot(keys, k)
        found = holds(labels, held, first + k, head, tail)
        codes[k] = held[2] if found else look_up(labels, numbering, first + k, head, tail)
        if codes[k] < 0:
            return False
    for k in range(count):
        sizes[codes[k]] += 1
    return True


@kernel
def number_small(labels: Labels, numbering: Numbering, first: int, stop: int, small: int) -> int:
    """A small whole number is its own number. Returns the first row that has another label."""
    words, width = integers_at(labels.data, labels.size // 8), labels.width
    codes, firsts, sizes = numbering.codes, numbering.firsts, numbering.sizes
    for row in range(first, stop):
        code = words[row] if width == 8 else key_of(labels, row * width, width)[0]
        if not 0 <= code < small:
            return row
        if sizes[code] == 0:
            firsts[code] = row
        codes[row], sizes[code] = code, sizes[code] + 1
    return stop


@kernel
def number_piece(labels: Labels, numbering: Numbering, first: int, stop: int) -> None:
    """Its ``found`` is left at -1 if its table is too small. A label may get a number in both ways."""
    keys, small = integers_at(scratch(24 * TOGETHER), 3 * TOGETHER), numbering.found
    while first < stop:
        first = number_small(labels, numbering, first, stop, small) if 0 < labels.width <= 8 else first
        if not number_by_keys(labels, numbering, first, fewer(TOGETHER, stop - first), keys):
            numbering.found = -1
            return
        first += TOGETHER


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
