//! Lists of parameters and metrics, put together at compile time.

/// Constant slices, one after the other. The first must not be empty.
macro_rules! joined {
    ($($list:expr),+ $(,)?) => {
        &$crate::lists::join::<_, { 0 $(+ $list.len())+ }>(&[$($list),+])
    };
}
pub(crate) use joined;

pub(crate) const fn join<T: Copy, const N: usize>(mut lists: &[&[T]]) -> [T; N] {
    let mut all = [lists[0][0]; N];
    let mut room = all.as_mut_slice();
    while let [list, others @ ..] = lists {
        let (front, back) = room.split_at_mut(list.len());
        front.copy_from_slice(list);
        (room, lists) = (back, others);
    }
    all
}

/// Two slices joined, for generic code, where an array's length can't depend on theirs.
pub(crate) struct Joined<T>([T; MOST_JOINED], usize);

const MOST_JOINED: usize = 128;

impl<T: Copy> Joined<T> {
    /// They must not both be empty.
    pub const fn of(first: &[T], second: &[T]) -> Self {
        let len = first.len() + second.len();
        assert!(len <= MOST_JOINED, "a protocol has at most 128 parameters and 128 metrics in all");
        Self(if first.is_empty() { join(&[second]) } else { join(&[first, second]) }, len)
    }

    pub const fn as_slice(&self) -> &[T] {
        self.0.split_at(self.1).0
    }
}
