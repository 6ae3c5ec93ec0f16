//! Tests of what is stored for a chat. They need no editor and no model.

mod catch_up;
mod fixture;
mod identity;
mod journal;
mod recover;
mod replay;
