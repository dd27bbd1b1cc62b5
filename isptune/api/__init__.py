"""What `import isptune` offers for tuning."""
