//! Parses b-tree pages and records ("Database File Format" in SQLite's manual).
//! Any bytes may come in, so every access is checked, and malformed input gives `None`.

use rusqlite::types::ValueRef;

const INDEX_INTERIOR: u8 = 2;
const TABLE_INTERIOR: u8 = 5;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;

/// Any b-tree page but page 1, which holds only the schema.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    /// Without the reserved bytes at the end.
    bytes: &'a [u8],
    kind: u8,
    pointers: &'a [[u8; 2]],
}

#[derive(PartialEq)]
pub struct Cell<'a> {
    /// Zero in an index.
    pub rowid: i64,
    pub payload_size: u64,
    /// The part of the payload that is on this page.
    pub local: &'a [u8],
    /// The first page of the rest.
    pub overflow: Option<u32>,
    /// How many of the page's bytes it takes.
    size: usize,
}

/// The first byte of the pages of a table or an index, at a leaf or above it.
pub fn kind(is_table: bool, is_leaf: bool) -> u8 {
    match (is_table, is_leaf) {
        (true, true) => TABLE_LEAF,
        (true, false) => TABLE_INTERIOR,
        (false, true) => INDEX_LEAF,
        (false, false) => INDEX_INTERIOR,
    }
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | u64::from(*bytes.split_off_first()?))
}

impl<'a> Page<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let &[kind, _, _, count_high, count_low] = bytes.first_chunk()?;
        let header = match kind {
            TABLE_LEAF | INDEX_LEAF => 8,
            TABLE_INTERIOR | INDEX_INTERIOR => 12,
            _ => return None,
        };
        let count = usize::from(u16::from_be_bytes([count_high, count_low]));
        // The format requires 480 usable bytes, on which the payload sizes below rely.
        let pointers = bytes.get(header..header + 2 * count).filter(|_| bytes.len() >= 480)?;
        Some(Self { bytes, kind, pointers: pointers.as_chunks().0 })
    }

    pub fn is_leaf(self) -> bool {
        matches!(self.kind, TABLE_LEAF | INDEX_LEAF)
    }

    pub fn is_table(self) -> bool {
        matches!(self.kind, TABLE_LEAF | TABLE_INTERIOR)
    }

    pub fn is_empty(self) -> bool {
        self.pointers.is_empty()
    }

    /// Whether every cell starts where SQLite allows one to: after the pointers, and with room.
    pub fn has_sound_offsets(self) -> bool {
        let (header, smallest_cell) = if self.is_leaf() { (8, 4) } else { (12, 5) };
        let allowed = header + 2 * self.pointers.len()..=self.bytes.len() - smallest_cell;
        self.offsets().all(|offset| allowed.contains(&offset))
    }

    /// Where each cell starts, in key order.
    pub fn offsets(self) -> impl Iterator<Item = usize> {
        self.pointers.iter().map(|pointer| u16::from_be_bytes(*pointer).into())
    }

    /// An interior page's children, in key order.
    pub fn children(self) -> Option<Vec<u32>> {
        self.offsets().chain([8]).map(|offset| u32_at(self.bytes, offset)).collect()
    }

    /// A table page's keys: its rows' in a leaf, and otherwise the highest of each child but the last.
    pub fn rowids(self) -> Option<Vec<i64>> {
        let key = |offset: usize| match self.kind {
            TABLE_LEAF => Some(self.cell(offset)?.rowid),
            _ => Some(varint(&mut self.bytes.get(offset + 4..)?)?.cast_signed()),
        };
        self.offsets().map(key).collect()
    }

    /// The cells that carry a payload, in key order. A table's interior pages have none.
    pub fn cells(self) -> impl Iterator<Item = Option<Cell<'a>>> {
        let count = if self.kind == TABLE_INTERIOR { 0 } else { self.pointers.len() };
        self.offsets().take(count).map(move |offset| self.cell(offset))
    }

    /// Passes on each cell that parses, and tells whether the cells and the free space add up to
    /// the page. Where they do not, as when its count of cells is damaged, rows would seem deleted.
    pub fn account(self, mut visit: impl FnMut(Cell<'a>)) -> bool {
        let mut size_at = |offset: usize| match self.kind {
            TABLE_INTERIOR => {
                let mut rest = self.bytes.get(offset + 4..)?;
                varint(&mut rest).map(|_| self.bytes.len() - offset - rest.len())
            }
            _ => self.cell(offset).map(|cell| (cell.size, visit(cell)).0),
        };
        let mut cells = Some(0);
        for offset in self.offsets() {
            cells = size_at(offset).zip(cells).map(|(size, sum)| size + sum);
        }
        cells.is_some() && cells == self.bytes_in_cells()
    }

    /// What the header and the list of free blocks leave for the cells.
    fn bytes_in_cells(self) -> Option<usize> {
        let word = |at: usize| Some(u16::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?));
        // A start of zero stands for 65,536.
        let start = usize::from(word(5)?.wrapping_sub(1)) + 1;
        let (mut free, mut block) = (usize::from(self.bytes[7]), word(1)?);
        while block != 0 {
            free += usize::from(word(usize::from(block) + 2)?);
            block = word(block.into()).filter(|&next| next == 0 || next > block)?;
        }
        self.bytes.len().checked_sub(start + free)
    }

    /// The cell that starts at `offset`.
    #[inline(always)]
    pub fn cell(self, offset: usize) -> Option<Cell<'a>> {
        let mut rest = self.bytes.get(offset + if self.is_leaf() { 0 } else { 4 }..)?;
        let payload_size = varint(&mut rest)?;
        let rowid = if self.is_table() { varint(&mut rest)?.cast_signed() } else { 0 };
        let (usable, lead) = (self.bytes.len() as u64, self.bytes.len() - offset - rest.len());
        let most = if self.is_table() { usable - 35 } else { (usable - 12) * 64 / 255 - 23 };
        if payload_size <= most {
            return Some(Cell {
                rowid,
                payload_size,
                local: rest.get(..payload_size as usize)?,
                overflow: None,
                size: (lead + payload_size as usize).max(4),
            });
        }
        let least = (usable - 12) * 32 / 255 - 23;
        let fitted = least + (payload_size - least) % (usable - 4);
        let size = if fitted <= most { fitted } else { least } as usize;
        Some(Cell {
            rowid,
            payload_size,
            local: rest.get(..size)?,
            overflow: Some(u32_at(rest, size)?),
            size: lead + size + 4,
        })
    }
}

/// The values in a whole payload, up to the first that is malformed.
pub struct Fields<'a> {
    header: &'a [u8],
    body: &'a [u8],
    is_malformed: bool,
}

impl<'a> Fields<'a> {
    pub fn of(payload: &'a [u8]) -> Self {
        let split = || {
            let mut rest = payload;
            let header_size = usize::try_from(varint(&mut rest)?).ok()?;
            let (header, body) = payload.split_at_checked(header_size)?;
            Some((header.get(payload.len() - rest.len()..)?, body))
        };
        let parts = split();
        let (header, body) = parts.unwrap_or_default();
        Self { header, body, is_malformed: parts.is_none() }
    }

    /// Once all values are read: whether they were well formed, and took up the whole payload.
    pub fn is_whole(&self) -> bool {
        !self.is_malformed && self.body.is_empty()
    }

    #[inline]
    fn decode(&mut self) -> Option<ValueRef<'a>> {
        let serial = usize::try_from(varint(&mut self.header)?).ok()?;
        let mut take = |size: usize| self.body.split_off(..size);
        Some(match serial {
            0 => ValueRef::Null,
            1..=6 => {
                let bytes = take([1, 2, 3, 4, 6, 8][serial - 1])?;
                let sign = i64::from(bytes[0].cast_signed());
                ValueRef::Integer(
                    bytes[1..].iter().fold(sign, |sum, &byte| sum << 8 | i64::from(byte)),
                )
            }
            7 => ValueRef::Real(f64::from_be_bytes(take(8)?.try_into().ok()?)),
            8 | 9 => ValueRef::Integer(serial as i64 - 8),
            10 | 11 => return None,
            _ if serial % 2 == 0 => ValueRef::Blob(take((serial - 12) / 2)?),
            _ => ValueRef::Text(take((serial - 13) / 2)?),
        })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = ValueRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<ValueRef<'a>> {
        if self.header.is_empty() {
            return None;
        }
        let value = self.decode();
        self.is_malformed |= value.is_none();
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::Value;

    fn decode_record(payload: &[u8]) -> Option<Vec<Value>> {
        let mut fields = Fields::of(payload);
        let values = fields.by_ref().map(Value::from).collect();
        fields.is_whole().then_some(values)
    }

    #[test]
    fn a_record_decodes_to_its_values() {
        let record = [6, 0, 2, 9, 17, 14, 0xff, 0xfe, b'h', b'i', 7];
        let expected = [
            Value::Null,
            Value::Integer(-2),
            Value::Integer(1),
            Value::text("hi"),
            Value::Blob([7].into()),
        ];
        assert_eq!(decode_record(&record).unwrap(), expected);
        assert_eq!(decode_record(&record[..10]), None);
    }

    #[test]
    fn garbage_is_refused_or_stays_inside_the_page() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut accepted, mut refused) = (0, 0);
        for _ in 0..20_000 {
            let mut bytes = vec![0; random.usize(470..600)];
            bytes.fill_with(|| if random.bool() { random.u8(..) } else { random.u8(..2) });
            bytes[0] = [2, 5, 10, 13][random.usize(..4)];
            bytes[3] = 0;
            let Some(page) = Page::parse(&bytes) else { continue };
            page.children();
            page.account(drop);
            for cell in page.cells() {
                match cell {
                    Some(cell) => {
                        assert!(cell.local.len() as u64 <= cell.payload_size);
                        decode_record(cell.local);
                        accepted += 1;
                    }
                    None => refused += 1,
                }
            }
        }
        assert!(accepted > 1000 && refused > 1000);
    }
}
