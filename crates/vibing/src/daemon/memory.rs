//! Giving memory back to the system.

use std::sync::Arc;

use parking_lot::Mutex;
use vibing_agent::chat::Chat;

/// Has these chats drop what the disk has too, and returns at once.
pub fn give_back(chats: Vec<Arc<Mutex<Chat>>>) {
    tokio::task::spawn_blocking(move || {
        chats.iter().for_each(|chat| chat.lock().release());
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        malloc_trim(0);
    });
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
