"""Each public function sets up one contestant on a store, in a process that holds no other."""
