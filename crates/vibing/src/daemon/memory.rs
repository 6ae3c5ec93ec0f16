//! Giving memory back, for a daemon that has nothing to do.

use super::chats::Chats;

/// Blocks.
pub fn give_back(chats: &Chats) {
    for (_, chat) in chats.all() {
        chat.lock().release();
    }
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    malloc_trim(0);
}

// Unasked, glibc keeps every free page that lies below one in use.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(
    unsafe_code,
    reason = "it takes no pointer, and any thread may call it"
)]
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
}
