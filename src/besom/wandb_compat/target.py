from besom.spec.targets import read_program as read_wandb_program

__all__ = ["read_wandb_program"]
