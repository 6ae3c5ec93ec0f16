//! Unmapping the parts of the program that only start-up needs.

/// Start-up reads the relocation table, and runs code that is spread over the whole program. Those
/// pages would count towards this process for as long as it lives. Any that is needed again comes back
/// from the system's file cache.
#[cfg(target_os = "linux")]
pub fn release_unmodified() {
    use rustix::mm::{Advice, madvise};

    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let ranges = maps.lines().filter_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [range, access, offset, _, _, file, ..] = fields[..] else {
            return None;
        };
        // Other read-only ranges were written to while the program was loaded.
        let is_unmodified = access == "r-xp" || access == "r--p" && offset == "00000000";
        let (start, end) = range
            .split_once('-')
            .filter(|_| is_unmodified && file.starts_with('/'))?;
        usize::from_str_radix(start, 16)
            .ok()
            .zip(usize::from_str_radix(end, 16).ok())
    });
    for (start, end) in ranges {
        #[expect(
            unsafe_code,
            reason = "the range is a file's, and was never written, so it reads the same afterwards"
        )]
        unsafe { madvise(start as *mut _, end - start, Advice::LinuxDontNeed) }.ok();
    }
}

#[cfg(not(target_os = "linux"))]
pub fn release_unmodified() {}
