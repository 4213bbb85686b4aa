// A wheel holds no symbolic links. So librccl-net-ucx.so is this empty library, and RCCL finds the tables in
// the plugin, on which it depends.
