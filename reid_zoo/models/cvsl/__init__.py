"""CVSL (Nguyen et al., WACV 2024), reconstructed from its description: body shape fused with appearance."""
