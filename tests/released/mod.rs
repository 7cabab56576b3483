//! What version 0.1.0 promised: its public items stay, and what it stored still opens.
//!
//! A failure here is a break for users, so mend the code and leave these files as they are.
#![cfg(test)]

mod bot_items;
mod proxy_items;
mod stored;

/// Holds each function to its signature.
macro_rules! functions {
    ($($function:expr => $signature:ty;)*) => {$(
        let _: $signature = $function;
    )*};
}

/// Holds each type to its traits.
macro_rules! implements {
    ($($($type:ty),+ => [$($bounds:tt)+];)*) => {$({
        fn check<T: $($bounds)+>() {}
        $(check::<$type>();)+
    })*};
}

/// Holds a struct's fields to their types. Without `..`, it may gain no field either.
macro_rules! fields {
    ($name:ident { $($field:ident: $type:ty,)* .. }) => {
        let _ = |value: $name| { $(let _: &$type = &value.$field;)* };
    };
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        let _ = |$($field: $type),*| $name { $($field),* };
    };
}

/// Holds an enum's variants to their fields' types.
macro_rules! variants {
    ($name:ident: $($variant:ident { $($field:ident: $type:ty),* })*) => {$(
        let _ = |$($field: $type),*| $name::$variant { $($field),* };
    )*};
}

use {fields, functions, implements, variants};

/// Holds an `async fn` to its output, and to being fit for `tokio::spawn`.
fn sendable<T>(_: impl Future<Output = T> + Send) {}

/// The same for one that stays on its thread.
fn local<T>(_: impl Future<Output = T>) {}
