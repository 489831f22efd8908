//! Where the C library looks up the names of hosts.
#![allow(unsafe_code)]

/// Keeps a static glibc to `/etc/hosts` and DNS, which it has built in. For any other source in
/// `nsswitch.conf` it would load the host's libraries, and those of another version crash it.
/// A program that is linked dynamically keeps all its sources.
pub fn keep_to_built_in_name_sources() -> crate::Result<()> {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        // SAFETY: it is declared as in <nss.h>, and both texts end in a zero.
        let result = unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
        super::checked(result as isize).map_err(crate::Error::os("set up name lookups"))?;
    }
    Ok(())
}
