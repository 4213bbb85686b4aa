// For a case in which only the name of a loaded library matters.
int nothing;
