/* For tests that play another library with tiles of its own. These are real instructions, like acl_py's. */
void load_tile_config(const char *config) { __asm__ volatile("ldtilecfg (%0)" : : "r"(config) : "memory"); }
void store_tile_config(char *config) { __asm__ volatile("sttilecfg (%0)" : : "r"(config) : "memory"); }
