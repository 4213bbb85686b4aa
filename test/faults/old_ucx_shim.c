/* Loaded ahead of libucp, makes it pass for UCX 1.9.0. */

void ucp_get_version(unsigned* major, unsigned* minor, unsigned* release) {
  *major = 1;
  *minor = 9;
  *release = 0;
}

const char* ucp_get_version_string(void) {
  return "1.9.0";
}
