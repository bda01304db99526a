"""FoldedVectorEnv: the pool's workers behind Gymnasium's vector interface."""
