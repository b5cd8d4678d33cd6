"""All rules about mail: who may send what to whom, and with which trust. Doors only translate."""
