"""DNA: reading it, holding it compactly, and shuffling it into negatives."""
