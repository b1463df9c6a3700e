"""TGI and the old Hugging Face Inference API."""
