//! HPACK's Huffman code (RFC 7541, appendix B).
//!
//! The code is canonical: shorter codes come first, and those of one length are in the order of their
//! bytes. So the lengths say all of it.

const SHORTEST: usize = 5;
const LONGEST: usize = 30;

/// The bits of each byte's code. The code that is left over ends a string, and must never be sent.
const LENGTHS: [u8; 256] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 30, 28,
    28, 28, 28, 28, 28, 28, 28, 28, 6, 10, 10, 12, 13, 6, 8, 11, 10, 10, 8, 11, 8, 6, 6, 6, 5, 5,
    5, 6, 6, 6, 6, 6, 6, 6, 7, 8, 15, 6, 12, 10, 13, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7,
    7, 7, 7, 7, 7, 7, 7, 7, 8, 7, 8, 13, 19, 13, 14, 6, 15, 5, 6, 5, 6, 5, 6, 6, 6, 5, 7, 7, 6, 6,
    6, 5, 6, 7, 6, 5, 5, 6, 7, 7, 7, 7, 7, 15, 11, 14, 13, 28, 20, 22, 20, 20, 22, 22, 22, 23, 22,
    23, 23, 23, 23, 23, 24, 23, 24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24, 22,
    21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23, 21, 21, 22, 21, 23, 22, 23, 23, 20,
    22, 22, 22, 23, 22, 22, 23, 26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25, 19,
    21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27, 20, 24, 20, 21, 22, 21, 21, 23, 22,
    22, 25, 25, 24, 24, 26, 23, 26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
];

/// The codes of one length.
#[derive(Clone, Copy)]
struct Group {
    /// The first, and one more than the last, each followed by zeros to 32 bits.
    start: u64,
    end: u64,
    /// Where their bytes are among all, in the order of the codes.
    at: usize,
}

/// The groups, the bytes in the order of their codes, and each byte's code.
static TABLE: ([Group; LONGEST + 1], [u8; 256], [u32; 256]) = {
    let mut codes = [0; 256];
    let (mut groups, mut bytes) = ([Group { start: 0, end: 0, at: 0 }; LONGEST + 1], [0; 256]);
    let (mut len, mut code, mut count) = (SHORTEST, 0, 0);
    while len <= LONGEST {
        let (start, at, mut byte) = (code, count, 0);
        while byte < 256 {
            if LENGTHS[byte] as usize == len {
                (bytes[count], codes[byte]) = (byte as u8, (code >> (32 - len)) as u32);
                (code, count) = (code + (1 << (32 - len)), count + 1);
            }
            byte += 1;
        }
        groups[len] = Group { start, end: code, at };
        len += 1;
    }
    (groups, bytes, codes)
};

pub(super) fn encode(text: &[u8]) -> Vec<u8> {
    let (mut coded, mut bits, mut count) = (Vec::new(), 0_u64, 0);
    for &byte in text {
        let len = usize::from(LENGTHS[usize::from(byte)]);
        (bits, count) = (bits << len | u64::from(TABLE.2[usize::from(byte)]), count + len);
        while count >= 8 {
            count -= 8;
            coded.push((bits >> count) as u8);
        }
    }
    coded.extend((count > 0).then(|| (bits << (8 - count)) as u8 | 0xff >> count));
    coded
}

/// Appends what `coded` stands for, or gives `None` if it is no good.
pub(super) fn decode(mut coded: &[u8], text: &mut Vec<u8>) -> Option<()> {
    let (groups, bytes, _) = &TABLE;
    // The next `count` bits, from the top.
    let (mut bits, mut count) = (0_u64, 0);
    loop {
        while let (..=56, [byte, rest @ ..]) = (count, coded) {
            (bits, count, coded) = (bits | u64::from(*byte) << (56 - count), count + 8, rest);
        }
        // A string is filled up to a byte with ones.
        if count < 8 && bits.leading_ones() as usize == count {
            return Some(());
        }
        let next = bits >> 32;
        let len = (SHORTEST..=count.min(LONGEST)).find(|&len| next < groups[len].end)?;
        text.push(bytes[groups[len].at + ((next - groups[len].start) >> (32 - len)) as usize]);
        (bits, count) = (bits << len, count - len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(coded: &[u8]) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        decode(coded, &mut text).map(|()| text)
    }

    #[test]
    fn it_has_the_rfcs_example_and_refuses_bad_padding() {
        let example = 0xf1e3_c2e5_f23a_6ba0_ab90_f4ff_u128.to_be_bytes();
        assert_eq!(decoded(&example[4..]).unwrap(), b"www.example.com");
        assert_eq!(encode(b"www.example.com"), example[4..]);
        let all: Vec<u8> = (0..=255).collect();
        assert_eq!(decoded(&encode(&all)).unwrap(), all);
        assert_eq!(decoded(&[0b0000_0111]).unwrap(), b"0");
        for bad in [&[0b0000_0110][..], &[0b0000_0111, 0xff], &[0xff; 4]] {
            assert_eq!(decoded(bad), None, "{bad:?}");
        }
    }
}
