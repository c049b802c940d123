"""The records with which the kernels sort the rows of a table into groups."""

from __future__ import annotations

from .structures import Integers, Record

SLOT = 4  # words: the two of a label's key, its number, and where it first begins; or zeros


class Labels(Record):
    """A string of bytes for each row."""

    data: int  # address
    size: int  # of the data, which is 8 bytes at least
    width: int  # of each label; or 0, if they have offsets
    offsets: Integers  # of each label, and of the end


class Numbering(Record):
    """The different labels in one piece of the rows."""

    codes: Integers  # for each row of the whole table, the number of its label in its piece
    slots: Integers  # a hash table
    bits: int  # of the number of a slot
    firsts: Integers  # for each number, the first row that has it
    sizes: Integers  # and how many have
    found: int  # the next number that is free. Those below its first value are kept for small whole numbers
