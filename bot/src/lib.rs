//! Decides who may ask.
