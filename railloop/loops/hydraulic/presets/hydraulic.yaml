# A four-chamber cylinder takes the paper's twelve lifts, in simulation. Paced, that is two minutes.
loop: hydraulic
policy: hydraulic
