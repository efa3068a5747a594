mod commands;
mod crashes;
