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
