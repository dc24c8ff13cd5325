"""The penalised latent model (Mr. SID), fitted by EM."""
